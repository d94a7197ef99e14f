// Special values in a product of float32 that is split into bfloat16.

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
    Word a_words[TILE_M][STEP_UNITS][A_WORDS];
    Word b_words[TILE_N][PARTS * STEP_UNITS][B_WORDS];
    fetch_step(0, step);
    unpack_step(0, step, a_words, b_words);
    UNROLL for (int i = 0; i < TILE_UNITS * PARTS * STEP_UNITS; ++i) {
      int unit = i / (PARTS * STEP_UNITS);
      Word a[A_WORDS] = a_words[unit / TILE_N][i % STEP_UNITS];
      Word b[B_WORDS] = b_words[unit % TILE_N][i % (PARTS * STEP_UNITS)];
      UNROLL for (int word = 0; word < A_WORDS; ++word) a[word] = sign_or_special(a[word]);
      UNROLL for (int word = 0; word < B_WORDS; ++word) b[word] = sign_or_special(b[word]);
      int part = i / STEP_UNITS % PARTS;
      sums[unit][part] = coopMatMulAdd(make_a(a).high, make_b(b).high, sums[unit][part]);
    }
  }
  UNROLL for (int i = 0; i < TILE_SUMS; ++i) SUM(i) = SUM(i) == UNDECIDED ? uintBitsToFloat(0x7fc00000u) : SUM(i);
}
