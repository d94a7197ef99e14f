// Matrix products and convolutions. Each team computes TILE_M by TILE_N units of the result, loading its operands
// straight into registers, so that the main loop has no barrier. SPLITS teams share the depth of a tile, and add
// up their sums through shared memory at the end. PARTS products of the same A may be computed together.
//   void load_a(int batch, int lane, int row_unit, int step, out Word words[STEP_UNITS][A_WORDS]);
//   void load_b(int batch, int lane, int column_unit, int step, out Word words[PARTS * STEP_UNITS][B_WORDS]);
//   void finish(int batch, int lane, int row_unit, int column_unit, Sum sums[PARTS][C_LENGTH]);

const int TILE_UNITS = TILE_M * TILE_N;

// The operands of AHEAD steps are loaded before they are needed. With none, the code is half as long.
const int SLOTS = AHEAD > 0 ? AHEAD : 1;
Word a_words[SLOTS][TILE_M][STEP_UNITS][A_WORDS];
Word b_words[SLOTS][TILE_N][PARTS * STEP_UNITS][B_WORDS];
FragmentC sums[TILE_UNITS][PARTS];

int batch;
int lane;
int first_row_unit;
int first_column_unit;

void load_step_a(int slot, int step) {
  UNROLL for (int m = 0; m < TILE_M; ++m) load_a(batch, lane, first_row_unit + m, step, a_words[slot][m]);
}

void load_step_b(int slot, int step) {
  UNROLL for (int n = 0; n < TILE_N; ++n) load_b(batch, lane, first_column_unit + n, step, b_words[slot][n]);
}

// A norm of few rows costs less to repeat in each workgroup, into shared memory, than to dispatch.
#ifdef PROLOGUE_GROUPS
#include "rows.glsl"
void run_prologue() {
  for (int group = 0; group < PROLOGUE_GROUPS; ++group) compute_rows(group);
  barrier();
}
#else
void run_prologue() {}
#endif

void multiply_step(int slot) {
  UNROLL for (int k = 0; k < STEP_UNITS; ++k) {
    FragmentA a[TILE_M];
    UNROLL for (int m = 0; m < TILE_M; ++m) a[m] = make_a(a_words[slot][m][k]);
    UNROLL for (int n = 0; n < TILE_N; ++n) {
      UNROLL for (int part = 0; part < PARTS; ++part) {
        FragmentB b = make_b(b_words[slot][n][part * STEP_UNITS + k]);
        UNROLL for (int m = 0; m < TILE_M; ++m) multiply(a[m], b, sums[m * TILE_N + n][part]);
      }
    }
  }
}

void accumulate(int split) {
  UNROLL for (int unit = 0; unit < TILE_UNITS; ++unit) {
    UNROLL for (int part = 0; part < PARTS; ++part) sums[unit][part] = zero_sums();
  }
  UNROLL for (int slot = 0; slot < AHEAD; ++slot) load_step_b(slot, slot * SPLITS + split);
  run_prologue();
#if AHEAD == 0
  [[dont_unroll]] for (int step = split; step < STEPS; step += SPLITS) {
    load_step_b(0, step);
    load_step_a(0, step);
    multiply_step(0);
  }
#else
  UNROLL for (int slot = 0; slot < AHEAD; ++slot) load_step_a(slot, slot * SPLITS + split);
  [[dont_unroll]] for (int turn = 1; turn < TURNS; ++turn) {
    UNROLL for (int slot = 0; slot < AHEAD; ++slot) {
      multiply_step(slot);
      load_step_b(slot, (turn * AHEAD + slot) * SPLITS + split);
      load_step_a(slot, (turn * AHEAD + slot) * SPLITS + split);
    }
  }
  UNROLL for (int slot = 0; slot < AHEAD; ++slot) multiply_step(slot);
#endif
}

#if UNIT_KIND == UNIT_SPLIT_MATRIX

const int TILE_SUMS = TILE_UNITS * PARTS * C_LENGTH;
#define SUM(i) sums[(i) / (PARTS * C_LENGTH)][(i) / C_LENGTH % PARTS][(i) % C_LENGTH]

// Only the sign of a finite value, too small for two of them to add anything to a sum.
float sign_or_special(float value) { return abs(value) < INFINITY ? sign(value) * 1e-30 : value; }

// An infinite operand also meets lower parts, which gives NaN where the true sum may be infinite. Such sums are
// decided again from the signs and special values alone, which leaves all finite sums as they are.
void restore_infinities(int split) {
  const float UNDECIDED = 1e38;
  float all_sums = 0.0;
  UNROLL for (int i = 0; i < TILE_SUMS; ++i) all_sums += SUM(i);
  if (!subgroupAny(isnan(all_sums))) return;
  UNROLL for (int i = 0; i < TILE_SUMS; ++i) SUM(i) = isnan(SUM(i)) ? UNDECIDED : SUM(i);
  [[dont_unroll]] for (int step = split; step < STEPS; step += SPLITS) {
    load_step_b(0, step);
    load_step_a(0, step);
    UNROLL for (int i = 0; i < TILE_UNITS * PARTS * STEP_UNITS; ++i) {
      int unit = i / (PARTS * STEP_UNITS);
      Word a[A_WORDS] = a_words[0][unit / TILE_N][i % STEP_UNITS];
      Word b[B_WORDS] = b_words[0][unit % TILE_N][i % (PARTS * STEP_UNITS)];
      UNROLL for (int word = 0; word < A_WORDS; ++word) a[word] = sign_or_special(a[word]);
      UNROLL for (int word = 0; word < B_WORDS; ++word) b[word] = sign_or_special(b[word]);
      int part = i / STEP_UNITS % PARTS;
      sums[unit][part] = coopMatMulAdd(make_a(a).high, make_b(b).high, sums[unit][part]);
    }
  }
  UNROLL for (int i = 0; i < TILE_SUMS; ++i) SUM(i) = SUM(i) == UNDECIDED ? uintBitsToFloat(0x7fc00000u) : SUM(i);
}

#else
void restore_infinities(int split) {}
#endif

#if SPLITS == 1

void write_tile(int tile, int split) {
  UNROLL for (int unit = 0; unit < TILE_UNITS; ++unit) {
    Sum values[PARTS][C_LENGTH];
    UNROLL for (int i = 0; i < PARTS * C_LENGTH; ++i) values[i / C_LENGTH][i % C_LENGTH] = sums[unit][i / C_LENGTH][i % C_LENGTH];
    finish(batch, lane, first_row_unit + unit / TILE_N, first_column_unit + unit % TILE_N, values);
  }
}

#else

const int QUADS = C_LENGTH / 4;
shared Sum4 partial[TEAMS_M * TEAMS_N][SPLITS][TILE_UNITS][PARTS * QUADS][LANES];

// The teams of a tile take its units in turn, and add in a fixed order so that every run gives the same bits.
void write_tile(int tile, int split) {
  UNROLL for (int unit = 0; unit < TILE_UNITS; ++unit) {
    UNROLL for (int i = 0; i < PARTS * QUADS; ++i) {
      partial[tile][split][unit][i][lane] = QUAD_OF(sums[unit][i / QUADS], i % QUADS);
    }
  }
  barrier();
  [[dont_unroll]] for (int unit = split; unit < TILE_UNITS; unit += SPLITS) {
    Sum values[PARTS][C_LENGTH];
    UNROLL for (int i = 0; i < PARTS * QUADS; ++i) {
      Sum4 total = partial[tile][0][unit][i][lane];
      UNROLL_FOR_SPEED for (int other = 1; other < SPLITS; ++other) total += partial[tile][other][unit][i][lane];
      UNROLL for (int j = 0; j < 4; ++j) values[i / QUADS][i % QUADS * 4 + j] = total[j];
    }
    finish(batch, lane, first_row_unit + unit / TILE_N, first_column_unit + unit % TILE_N, values);
  }
}

#endif

void main() {
  int group = group_number();
  if (group < 0) return;
  uint team = team_number();
  lane = thread_number() & (LANES - 1);
  int split = int(team % SPLITS);
  uint tile = team / SPLITS;

  uint row_and_batch = uint(group) / uint(COLUMN_GROUPS);
  batch = int(row_and_batch / uint(ROW_GROUPS));
  first_row_unit = int(row_and_batch % uint(ROW_GROUPS) * TEAMS_M + tile / TEAMS_N % TEAMS_M) * TILE_M;
  first_column_unit = int(uint(group) % uint(COLUMN_GROUPS) * TEAMS_N + tile % TEAMS_N) * TILE_N;

  accumulate(split);
  restore_infinities(split);
  write_tile(int(tile), split);
}
