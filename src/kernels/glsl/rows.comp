// Reductions, softmax and norms as a kernel of their own.
#include "rows.glsl"

void main() {
  int group = group_number();
  if (group < 0) return;
  fetch_rows(group);
  compute_rows(group);
}
