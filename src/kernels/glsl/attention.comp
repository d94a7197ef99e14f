// Attention that never stores its scores. A team holds TILE_M units of queries and walks the keys, KEY_UNITS at a
// time, with a running maximum and sum for each row. The sums of the first product are laid out as the left operand
// of the second, so they stay in registers. SPLITS teams share the keys of a tile and merge at the end.
//   void load_query(int batch, int lane, int row_unit, int step, out Word words[STEP_UNITS][A_WORDS]);
//   void load_key(int batch, int lane, int key_unit, int step, out Word words[STEP_UNITS][B_WORDS]);
//   void load_value(int batch, int lane, int key_unit, int run, out Word words[RUN_UNITS][B_WORDS]);
//   bool is_hidden(int batch, int lane, int row_unit, int key_unit);      all of the lane's scores are masked
//   void score(int batch, int lane, int row_unit, int key_unit, inout float scores[C_LENGTH]);
//   void finish(int batch, int lane, int row_unit, int run, float outputs[RUN_UNITS][C_LENGTH], float weights[LANE_ROWS]);
//   ROW_OF[i]: which of the lane's rows holds sum i;  SUM_OF[i]: the sum that is entry i of a left operand

const int FEATURE_UNITS = RUNS * RUN_UNITS;

int batch;
int lane;
int first_row_unit;
int first_run;

FragmentC outputs[TILE_M][FEATURE_UNITS];
float highest[TILE_M][LANE_ROWS];
// Each lane's own share of the row's sum of exponentials.
float totals[TILE_M][LANE_ROWS];
#if KEEPS_QUERY
FragmentA queries[TILE_M][DEPTH_STEPS][STEP_UNITS];
#define KEPT(step) step
#define DEPTH_LOOP UNROLL
#else
FragmentA queries[TILE_M][1][STEP_UNITS];
#define KEPT(step) 0
#define DEPTH_LOOP
#endif

#if ROW_LANE_MASK == 0
#define highest_in_row(value) (value)
#define sum_of_row(value) (value)
#define in_all_lanes(condition) (condition)
#else
float highest_in_row(float value) {
  UNROLL for (uint bit = 1; bit < LANES; bit *= 2) {
    if ((ROW_LANE_MASK & bit) != 0) value = max(value, subgroupShuffleXor(value, bit));
  }
  return value;
}
float sum_of_row(float value) {
  UNROLL for (uint bit = 1; bit < LANES; bit *= 2) {
    if ((ROW_LANE_MASK & bit) != 0) value += subgroupShuffleXor(value, bit);
  }
  return value;
}
#define in_all_lanes subgroupAll
#endif

// What to subtract before exp. A row that has seen only masked keys has no maximum yet.
float shift_for(float highest) { return highest == -INFINITY ? 0.0 : highest; }

void load_queries(int step) {
  UNROLL for (int m = 0; m < TILE_M; ++m) {
    Word words[STEP_UNITS][A_WORDS];
    load_query(batch, lane, first_row_unit + m, step, words);
    UNROLL for (int k = 0; k < STEP_UNITS; ++k) queries[m][KEPT(step)][k] = make_a(words[k]);
  }
}

void compute_scores(int first_key_unit, out float scores[TILE_M][KEY_UNITS][C_LENGTH]) {
  FragmentC sums[TILE_M][KEY_UNITS];
  UNROLL for (int i = 0; i < TILE_M * KEY_UNITS; ++i) sums[i / KEY_UNITS][i % KEY_UNITS] = zero_sums();
  DEPTH_LOOP for (int step = 0; step < DEPTH_STEPS; ++step) {
    if (KEEPS_QUERY == 0) load_queries(step);
    UNROLL for (int n = 0; n < KEY_UNITS; ++n) {
      Word words[STEP_UNITS][B_WORDS];
      load_key(batch, lane, first_key_unit + n, step, words);
      UNROLL for (int k = 0; k < STEP_UNITS; ++k) {
        FragmentB key = make_b(words[k]);
        UNROLL for (int m = 0; m < TILE_M; ++m) multiply(queries[m][KEPT(step)][k], key, sums[m][n]);
      }
    }
  }
  UNROLL for (int m = 0; m < TILE_M; ++m) {
    UNROLL for (int n = 0; n < KEY_UNITS; ++n) {
      UNROLL for (int i = 0; i < C_LENGTH; ++i) scores[m][n][i] = sums[m][n][i];
      score(batch, lane, first_row_unit + m, first_key_unit + n, scores[m][n]);
    }
  }
}

// Turns scores into exponentials, and rescales what the rows have gathered to their new maxima.
void exponentiate(int m, inout float scores[KEY_UNITS][C_LENGTH]) {
  float raised[LANE_ROWS] = highest[m];
  UNROLL for (int i = 0; i < KEY_UNITS * C_LENGTH; ++i) {
    raised[ROW_OF[i % C_LENGTH]] = max(raised[ROW_OF[i % C_LENGTH]], scores[i / C_LENGTH][i % C_LENGTH]);
  }
  float shifts[LANE_ROWS];
  float scales[LANE_ROWS];
  UNROLL for (int row = 0; row < LANE_ROWS; ++row) {
    float top = highest_in_row(raised[row]);
    shifts[row] = shift_for(top);
    scales[row] = exp(highest[m][row] - shifts[row]);
    highest[m][row] = top;
    totals[m][row] *= scales[row];
  }
  UNROLL for (int i = 0; i < KEY_UNITS * C_LENGTH; ++i) {
    float weight = exp(scores[i / C_LENGTH][i % C_LENGTH] - shifts[ROW_OF[i % C_LENGTH]]);
    scores[i / C_LENGTH][i % C_LENGTH] = weight;
    totals[m][ROW_OF[i % C_LENGTH]] += weight;
  }
  UNROLL for (int i = 0; i < FEATURE_UNITS * C_LENGTH; ++i) outputs[m][i / C_LENGTH][i % C_LENGTH] *= scales[ROW_OF[i % C_LENGTH]];
}

FragmentA as_operand(float weights[C_LENGTH]) {
  Word words[A_WORDS];
  UNROLL for (int word = 0; word < A_WORDS; ++word) {
#if UNIT_KIND == UNIT_MATRIX
    words[word] = word_of(weights[SUM_OF[2 * word]], weights[SUM_OF[2 * word + 1]]);
#else
    words[word] = weights[SUM_OF[word]];
#endif
  }
  return make_a(words);
}

void attend(int step) {
  int first_key_unit = min(step, KEY_STEPS - 1) * KEY_UNITS;
  bool hidden = SKIPS_HIDDEN != 0;
  UNROLL for (int i = 0; i < TILE_M * KEY_UNITS; ++i) {
    bool unit_hidden = is_hidden(batch, lane, first_row_unit + i / KEY_UNITS, first_key_unit + i % KEY_UNITS);
    hidden = hidden && unit_hidden;
  }
  if ((SKIPS_HIDDEN != 0 || KEY_STEPS % SPLITS != 0) && in_all_lanes(hidden || step >= KEY_STEPS)) return;

  Word values[KEY_UNITS][RUNS][RUN_UNITS][B_WORDS];
  UNROLL for (int i = 0; i < KEY_UNITS * RUNS; ++i) {
    load_value(batch, lane, first_key_unit + i / RUNS, first_run + i % RUNS, values[i / RUNS][i % RUNS]);
  }
  float scores[TILE_M][KEY_UNITS][C_LENGTH];
  compute_scores(first_key_unit, scores);
  UNROLL for (int m = 0; m < TILE_M; ++m) exponentiate(m, scores[m]);
  UNROLL for (int n = 0; n < KEY_UNITS; ++n) {
    FragmentA weights[TILE_M];
    UNROLL for (int m = 0; m < TILE_M; ++m) weights[m] = as_operand(scores[m][n]);
    UNROLL for (int unit = 0; unit < FEATURE_UNITS; ++unit) {
      FragmentB value = make_b(values[n][unit / RUN_UNITS][unit % RUN_UNITS]);
      UNROLL for (int m = 0; m < TILE_M; ++m) multiply(weights[m], value, outputs[m][unit]);
    }
  }
}

// Normalises one run of features. A row's weight is the logarithm of its sum of exponentials.
void write_run(int m, int run, float values[RUN_UNITS][C_LENGTH], float tops[LANE_ROWS], float sums[LANE_ROWS]) {
  float scales[LANE_ROWS];
  float weights[LANE_ROWS];
  UNROLL for (int row = 0; row < LANE_ROWS; ++row) {
    scales[row] = MASKED_ROWS_ARE_ZERO != 0 && sums[row] == 0.0 ? 0.0 : 1.0 / sums[row];
    weights[row] = sums[row] == 0.0 ? -INFINITY : tops[row] + log(sums[row]);
  }
  UNROLL for (int i = 0; i < RUN_UNITS * C_LENGTH; ++i) values[i / C_LENGTH][i % C_LENGTH] *= scales[ROW_OF[i % C_LENGTH]];
  finish(batch, lane, first_row_unit + m, first_run + run, values, weights);
}

#if SPLITS == 1

void write_tile(int tile, int split) {
  UNROLL for (int piece = 0; piece < TILE_M * RUNS; ++piece) {
    float values[RUN_UNITS][C_LENGTH];
    UNROLL for (int i = 0; i < RUN_UNITS * C_LENGTH; ++i) {
      values[i / C_LENGTH][i % C_LENGTH] = outputs[piece / RUNS][piece % RUNS * RUN_UNITS + i / C_LENGTH][i % C_LENGTH];
    }
    write_run(piece / RUNS, piece % RUNS, values, highest[piece / RUNS], totals[piece / RUNS]);
  }
}

#else

const int RUN_QUADS = RUN_UNITS * C_LENGTH / 4;
shared vec4 partial_outputs[TEAMS_M][SPLITS][RUNS * RUN_QUADS][LANES];
shared vec2 partial_rows[TEAMS_M][SPLITS][LANE_ROWS][LANES];

void merge_unit(int tile, int split, int m) {
  UNROLL for (int own = 0; own < TILE_M; ++own) {
    if (own == m) {
      UNROLL for (int i = 0; i < RUNS * RUN_QUADS; ++i) {
        partial_outputs[tile][split][i][lane] = QUAD_OF(outputs[own][4 * i / C_LENGTH], i % (C_LENGTH / 4));
      }
      UNROLL for (int row = 0; row < LANE_ROWS; ++row) partial_rows[tile][split][row][lane] = vec2(highest[own][row], totals[own][row]);
    }
  }
  barrier();
  for (int run = split; run < RUNS; run += SPLITS) {
    float tops[LANE_ROWS];
    float sums[LANE_ROWS];
    float values[RUN_UNITS][C_LENGTH];
    UNROLL for (int row = 0; row < LANE_ROWS; ++row) {
      tops[row] = -INFINITY;
      sums[row] = 0.0;
      UNROLL_FOR_SPEED for (int other = 0; other < SPLITS; ++other) tops[row] = max(tops[row], partial_rows[tile][other][row][lane].x);
    }
    UNROLL for (int i = 0; i < RUN_UNITS * C_LENGTH; ++i) values[i / C_LENGTH][i % C_LENGTH] = 0.0;
    [[dont_unroll]] for (int other = 0; other < SPLITS; ++other) {
      float scales[LANE_ROWS];
      UNROLL for (int row = 0; row < LANE_ROWS; ++row) {
        vec2 theirs = partial_rows[tile][other][row][lane];
        scales[row] = exp(theirs.x - shift_for(tops[row]));
        sums[row] += theirs.y * scales[row];
      }
      UNROLL for (int i = 0; i < RUN_UNITS * C_LENGTH; ++i) {
        vec4 theirs = partial_outputs[tile][other][run * RUN_QUADS + i / 4][lane];
        values[i / C_LENGTH][i % C_LENGTH] += theirs[i % 4] * scales[ROW_OF[i % C_LENGTH]];
      }
    }
    write_run(m, run, values, tops, sums);
  }
}

// One unit of queries at a time, since shared memory limits how many workgroups run together.
void write_tile(int tile, int split) {
#if TILE_M == 1
  merge_unit(tile, split, 0);
#else
  [[dont_unroll]] for (int m = 0; m < TILE_M; ++m) {
    merge_unit(tile, split, m);
    barrier();
  }
#endif
}

#endif

void main() {
  int group = group_number();
  if (group < 0) return;
  uint team = team_number();
  lane = thread_number() & (LANES - 1);
  int split = int(team % SPLITS);
  int tile = int(team / SPLITS);

  // Later queries come first, since under a causal mask they have the most to do.
  uint rest = uint(group) / uint(BATCH);
  batch = int(uint(group) % uint(BATCH));
  first_run = int(rest % uint(FEATURE_GROUPS)) * RUNS;
  first_row_unit = ((ROW_GROUPS - 1 - int(rest / uint(FEATURE_GROUPS))) * TEAMS_M + tile) * TILE_M;

  UNROLL for (int m = 0; m < TILE_M; ++m) {
    UNROLL for (int unit = 0; unit < FEATURE_UNITS; ++unit) outputs[m][unit] = zero_sums();
    UNROLL for (int row = 0; row < LANE_ROWS; ++row) {
      highest[m][row] = -INFINITY;
      totals[m][row] = 0.0;
    }
  }
#if KEEPS_QUERY
  UNROLL for (int step = 0; step < DEPTH_STEPS; ++step) load_queries(step);
#endif
  // Every team takes the same turns, so that the compiler can see that shuffles have all their lanes.
  [[dont_unroll]] for (int first = 0; first < KEY_STEPS; first += SPLITS) attend(first + split);

  UNROLL for (int i = 0; i < TILE_M * LANE_ROWS; ++i) totals[i / LANE_ROWS][i % LANE_ROWS] = sum_of_row(totals[i / LANE_ROWS][i % LANE_ROWS]);
  write_tile(tile, split);
}
