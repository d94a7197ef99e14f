// Matrix products and convolutions. Each team computes TILE_M by TILE_N units of the result, loading its operands
// straight into registers, so that the main loop has no barrier. SPLITS teams share the depth of a tile, and add
// up their sums through shared memory at the end. PARTS products of the same A may be computed together.
// What a step or the epilogue reads is fetched early, as it lies in memory, and unpacked only when it is needed.
//   FetchedA fetch_a(int batch, int lane, int row_unit, int step);
//   FetchedB fetch_b(int batch, int lane, int column_unit, int step);
//   FetchedC fetch_c(int batch, int lane, int row_unit, int column_unit);
//   void unpack_a(FetchedA fetched, int batch, int lane, int row_unit, int step, out Word words[STEP_UNITS][A_WORDS]);
//   void unpack_b(FetchedB fetched, int batch, int lane, int column_unit, int step, out Word words[PARTS * STEP_UNITS][B_WORDS]);
//   void finish(FetchedC fetched, int batch, int lane, int row_unit, int column_unit, Sum sums[PARTS][C_LENGTH]);

const int TILE_UNITS = TILE_M * TILE_N;

FragmentC sums[TILE_UNITS][PARTS];

int batch;
int lane;
int first_row_unit;
int first_column_unit;

// The operands of AHEAD steps are fetched before they are needed. With none, the code is half as long.
const int SLOTS = AHEAD > 0 ? AHEAD : 1;
FetchedA fetched_a[SLOTS][TILE_M];
FetchedB fetched_b[SLOTS][TILE_N];

// A norm of few rows costs less to repeat in each workgroup, into shared memory, than to dispatch.
#ifdef PROLOGUE_GROUPS
#include "rows.glsl"
void fetch_prologue() { fetch_rows(0); }
void run_prologue() {
  if (PROLOGUE_GROUPS == 1) {
    compute_rows(0);
  } else {
    for (int group = 0; group < PROLOGUE_GROUPS; ++group) compute_rows(group);
  }
  barrier();
}
#else
void fetch_prologue() {}
void run_prologue() {}
#endif

FetchedC fetch_for_unit(int unit) { return fetch_c(batch, lane, first_row_unit + unit / TILE_N, first_column_unit + unit % TILE_N); }

// A team that finishes only EARLY_UNITS units asks for their biases and residuals before its main loop.
FetchedC fetched_c[EARLY_UNITS > 0 ? EARLY_UNITS : 1];
void fetch_epilogue(int split) {
  UNROLL for (int turn = 0; turn < EARLY_UNITS; ++turn) {
    if (turn * SPLITS + split < TILE_UNITS) fetched_c[turn] = fetch_for_unit(turn * SPLITS + split);
  }
}

void finish_unit(int unit, int turn, Sum values[PARTS][C_LENGTH]) {
#if EARLY_UNITS > 0
  FetchedC fetched = fetched_c[turn];
#else
  FetchedC fetched = fetch_for_unit(unit);
#endif
  finish(fetched, batch, lane, first_row_unit + unit / TILE_N, first_column_unit + unit % TILE_N, values);
}

void fetch_step(int slot, int step) {
  UNROLL for (int n = 0; n < TILE_N; ++n) fetched_b[slot][n] = fetch_b(batch, lane, first_column_unit + n, step);
  UNROLL for (int m = 0; m < TILE_M; ++m) fetched_a[slot][m] = fetch_a(batch, lane, first_row_unit + m, step);
}

void unpack_step(int slot, int step, out Word a[TILE_M][STEP_UNITS][A_WORDS], out Word b[TILE_N][PARTS * STEP_UNITS][B_WORDS]) {
  UNROLL for (int m = 0; m < TILE_M; ++m) unpack_a(fetched_a[slot][m], batch, lane, first_row_unit + m, step, a[m]);
  UNROLL for (int n = 0; n < TILE_N; ++n) unpack_b(fetched_b[slot][n], batch, lane, first_column_unit + n, step, b[n]);
}

void multiply_step(int slot, int step) {
  Word a_words[TILE_M][STEP_UNITS][A_WORDS];
  Word b_words[TILE_N][PARTS * STEP_UNITS][B_WORDS];
  unpack_step(slot, step, a_words, b_words);
  UNROLL for (int k = 0; k < STEP_UNITS; ++k) {
    FragmentA a[TILE_M];
    UNROLL for (int m = 0; m < TILE_M; ++m) a[m] = make_a(a_words[m][k]);
    UNROLL for (int n = 0; n < TILE_N; ++n) {
      UNROLL for (int part = 0; part < PARTS; ++part) {
        FragmentB b = make_b(b_words[n][part * STEP_UNITS + k]);
        UNROLL for (int m = 0; m < TILE_M; ++m) multiply(a[m], b, sums[m * TILE_N + n][part]);
      }
    }
  }
}

#if AHEAD == 0

void accumulate(int split) {
  fetch_epilogue(split);
  run_prologue();
  [[dont_unroll]] for (int step = split; step < STEPS; step += SPLITS) {
    fetch_step(0, step);
    multiply_step(0, step);
  }
}

#else

// Only the last turn can have slots that lie past the depth, and in most kernels none does.
bool has_step(int slot, int step) { return ((max(TURNS, 1) - 1) * AHEAD + slot + 1) * SPLITS <= STEPS || step < STEPS; }

void accumulate(int split) {
  UNROLL for (int slot = 0; slot < AHEAD; ++slot) {
    if (TURNS > 1 || has_step(slot, slot * SPLITS + split)) fetch_step(slot, slot * SPLITS + split);
  }
  fetch_epilogue(split);
  run_prologue();
  [[dont_unroll]] for (int turn = 1; turn < TURNS; ++turn) {
    UNROLL for (int slot = 0; slot < AHEAD; ++slot) {
      int step = (turn * AHEAD + slot) * SPLITS + split;
      multiply_step(slot, step - AHEAD * SPLITS);
      if (has_step(slot, step)) fetch_step(slot, step);
    }
  }
  UNROLL for (int slot = 0; slot < AHEAD; ++slot) {
    int step = ((max(TURNS, 1) - 1) * AHEAD + slot) * SPLITS + split;
    if (has_step(slot, step)) multiply_step(slot, step);
  }
}

#endif

#if UNIT_KIND == UNIT_SPLIT_MATRIX
#include "product_infinities.glsl"
#else
void restore_infinities(int split) {}
#endif

#if SPLITS == 1

void write_tile(int tile, int split) {
  UNROLL for (int unit = 0; unit < TILE_UNITS; ++unit) {
    Sum values[PARTS][C_LENGTH];
    UNROLL for (int i = 0; i < PARTS * C_LENGTH; ++i) values[i / C_LENGTH][i % C_LENGTH] = sums[unit][i / C_LENGTH][i % C_LENGTH];
    finish_unit(unit, unit, values);
  }
}

#else

const int QUADS = C_LENGTH / 4;
shared Sum4 partial[TEAMS_M * TEAMS_N][SPLITS][PASS_UNITS][PARTS * QUADS][LANES];

// The teams of a tile take its units in turn, and add in a fixed order so that every run gives the same bits.
// No test that differs between lanes may guard the sums: NVIDIA's compiler then keeps them in memory.
void write_pass(int tile, int split, int pass) {
  UNROLL for (int unit = 0; unit < TILE_UNITS; ++unit) {
    if (unit / PASS_UNITS == pass) {
      UNROLL for (int i = 0; i < PARTS * QUADS; ++i) {
        partial[tile][split][unit % PASS_UNITS][i][lane] = QUAD_OF(sums[unit][i / QUADS], i % QUADS);
      }
    }
  }
  barrier();
  [[dont_unroll]] for (int place = split; place < PASS_UNITS; place += SPLITS) {
    Sum values[PARTS][C_LENGTH];
    UNROLL for (int i = 0; i < PARTS * QUADS; ++i) {
      Sum4 total = partial[tile][0][place][i][lane];
      UNROLL_FOR_SPEED for (int other = 1; other < SPLITS; ++other) total += partial[tile][other][place][i][lane];
      UNROLL for (int j = 0; j < 4; ++j) values[i / QUADS][i % QUADS * 4 + j] = total[j];
    }
    finish_unit(pass * PASS_UNITS + place, 0, values);
  }
}

// A large tile passes through shared memory in several parts.
void write_tile(int tile, int split) {
#if PASS_UNITS == TILE_M * TILE_N
  write_pass(tile, split, 0);
#else
  [[dont_unroll]] for (int pass = 0; pass < TILE_UNITS / PASS_UNITS; ++pass) {
    write_pass(tile, split, pass);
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
  uint tile = team / SPLITS;

  // Workgroups that run together share the larger operand, which then comes from memory once.
  uint slower = uint(group) / uint(ROWS_FIRST != 0 ? ROW_GROUPS : COLUMN_GROUPS);
  uint row_group = (ROWS_FIRST != 0 ? uint(group) : slower) % uint(ROW_GROUPS);
  uint column_group = (ROWS_FIRST != 0 ? slower : uint(group)) % uint(COLUMN_GROUPS);
  batch = int(slower / uint(ROWS_FIRST != 0 ? COLUMN_GROUPS : ROW_GROUPS));
  first_row_unit = int(row_group * TEAMS_M + tile / TEAMS_N % TEAMS_M) * TILE_M;
  first_column_unit = int(column_group * TEAMS_N + tile % TEAMS_N) * TILE_N;

  UNROLL for (int i = 0; i < TILE_UNITS * PARTS; ++i) sums[i / PARTS][i % PARTS] = zero_sums();
  fetch_prologue();
  accumulate(split);
  restore_infinities(split);
  write_tile(int(tile), split);
}
