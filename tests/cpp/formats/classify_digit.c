#include <stdio.h>

#include "pumice/c_api.h"

/* Returns the most likely digit, or -1 and a message. */
int classify_digit_in_c(const float* pixels, char* error, size_t error_size) {
  pumice_model* model = NULL;
  pumice_model* instance = NULL;
  pumice_outputs* outputs = NULL;
  const pumice_value_info* expected = NULL;
  size_t count = 0;
  int best = -1;

  pumice_status status = pumice_model_load("examples/digits/model.pte", NULL, &model);
  if (status == PUMICE_OK) status = pumice_model_new_instance(model, &instance);
  pumice_model_free(model);
  if (status == PUMICE_OK) status = pumice_model_inputs(instance, NULL, &expected, &count);
  if (status == PUMICE_OK) {
    const pumice_value input = {.kind = PUMICE_KIND_TENSOR,
                                .dtype = PUMICE_FLOAT32,
                                .rank = expected->rank,
                                .sizes = expected->max_sizes,
                                .data = pixels};
    status = pumice_model_run(instance, NULL, &input, count, &outputs);
  }
  pumice_model_free(instance);

  double scores[10];
  if (status == PUMICE_OK)
    status = pumice_copy_tensor(pumice_outputs_at(outputs, 0), PUMICE_FLOAT64, scores, sizeof scores);
  for (int digit = 0; status == PUMICE_OK && digit < 10; ++digit) {
    if (best < 0 || scores[digit] > scores[best]) best = digit;
  }
  pumice_outputs_free(outputs);
  snprintf(error, error_size, "%s", pumice_last_error());
  return best;
}
