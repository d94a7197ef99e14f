// One small matrix product by a team of LANES invocations, on whatever the device has. See kernels/unit.h.
//   FragmentA make_a(Word words[A_WORDS]);
//   FragmentB make_b(Word words[B_WORDS]);
//   FragmentC zero_sums();                      its C_LENGTH entries are indexed like an array
//   void multiply(FragmentA a, FragmentB b, inout FragmentC c);

#define UNIT_SCALAR 0
#define UNIT_DOT 1
#define UNIT_MATRIX 2
#define UNIT_SPLIT_MATRIX 3

#define QUAD_OF(sums, quad) Sum4(sums[4 * (quad)], sums[4 * (quad) + 1], sums[4 * (quad) + 2], sums[4 * (quad) + 3])

// The team's number in its workgroup.
uint team_number() {
#if UNIT_KIND < UNIT_MATRIX
  return uint(thread_number()) / LANES;
#else
  // Shows the compiler that what follows from it is the same in all lanes.
  return subgroupBroadcastFirst(gl_SubgroupID);
#endif
}

#if UNIT_KIND < UNIT_MATRIX

#define FragmentA Word[A_WORDS]
#define FragmentB Word[B_WORDS]
#define FragmentC Sum[C_LENGTH]
#define make_a(words) (words)
#define make_b(words) (words)

FragmentC zero_sums() { return FragmentC(Sum(0), Sum(0), Sum(0), Sum(0)); }

#if UNIT_KIND == UNIT_DOT
#extension GL_EXT_integer_dot_product : require
#define times(left, right) dotPacked4x8EXT(int(left), int(right))
#else
#define times(left, right) ((left) * (right))
#endif

void multiply(FragmentA a, FragmentB b, inout FragmentC c) {
  UNROLL for (int depth = 0; depth < A_WORDS; ++depth) {
    UNROLL for (int column = 0; column < C_LENGTH; ++column) c[column] += times(a[depth], b[column * A_WORDS + depth]);
  }
}

#else

#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require

#if defined(OPERAND_IS_int8)
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#define Operand int8_t
#define Entries i8vec4
const int PER_WORD = 4;
#define entries_of(word) i8vec4(int8_t(word), int8_t((word) >> 8), int8_t((word) >> 16), int8_t((word) >> 24))
#elif defined(OPERAND_IS_float16)
#define Operand float16_t
#define Entries f16vec2
const int PER_WORD = 2;
#define entries_of unpackFloat2x16
#define word_of(low, high) packHalf2x16(vec2(low, high))
#else
#extension GL_EXT_bfloat16 : require
#define Operand bfloat16_t
#define Entries bf16vec2
const int PER_WORD = 2;
spirv_instruction(id = 124) Entries entries_of(uint word);  // OpBitcast
uint upper_halves(float low, float high) { return pair_of(floatBitsToUint(low), 1, floatBitsToUint(high), 1); }
// A driver's conversion may truncate. Adding about half a unit first is unbiased, and keeps NaN and infinity.
uint nearly_rounded(float low, float high) { return upper_halves(low * 1.00276, high * 1.00276); }
// To nearest, for values that are finite or that may be lost.
uint word_of(float low, float high) {
  return pair_of(floatBitsToUint(low) + 0x8000u, 1, floatBitsToUint(high) + 0x8000u, 1);
}
#endif

#define MatrixA coopmat<Operand, gl_ScopeSubgroup, UNIT_M, UNIT_K, gl_MatrixUseA>
#define MatrixB coopmat<Operand, gl_ScopeSubgroup, UNIT_K, UNIT_N, gl_MatrixUseB>
#define FragmentC coopmat<Sum, gl_ScopeSubgroup, UNIT_M, UNIT_N, gl_MatrixUseAccumulator>

FragmentC zero_sums() { return FragmentC(Sum(0)); }

#define SET_WORD(matrix, number, word)                                         \
  {                                                                            \
    Entries entries = entries_of(word);                                        \
    UNROLL for (int entry = 0; entry < PER_WORD; ++entry) {                    \
      matrix[(number) * PER_WORD + entry] = entries[entry];                    \
    }                                                                          \
  }

#if UNIT_KIND == UNIT_MATRIX

#define FragmentA MatrixA
#define FragmentB MatrixB

FragmentA make_a(Word words[A_WORDS]) {
  MatrixA matrix;
  UNROLL for (int word = 0; word < A_WORDS; ++word) SET_WORD(matrix, word, words[word])
  return matrix;
}

FragmentB make_b(Word words[B_WORDS]) {
  MatrixB matrix;
  UNROLL for (int word = 0; word < B_WORDS; ++word) SET_WORD(matrix, word, words[word])
  return matrix;
}

void multiply(FragmentA a, FragmentB b, inout FragmentC c) { c = coopMatMulAdd(a, b, c); }

#else

// A float32 is the sum of a high and a low bfloat16 to about 17 bits, with float32's range.
struct FragmentA {
  MatrixA high;
  MatrixA low;
};
struct FragmentB {
  MatrixB high;
  MatrixB low;
};

uint low_word(float first, float second, uint high) {
  return word_of(first - uintBitsToFloat(high << 16), second - uintBitsToFloat(high & 0xffff0000u));
}

// Truncating cannot overflow. The other operand is rounded, so that the dropped product of lows has no bias.
FragmentA make_a(Word words[A_WORDS]) {
  FragmentA fragment;
  UNROLL for (int pair = 0; pair < A_WORDS / 2; ++pair) {
    uint high = upper_halves(words[2 * pair], words[2 * pair + 1]);
    SET_WORD(fragment.high, pair, high)
    SET_WORD(fragment.low, pair, low_word(words[2 * pair], words[2 * pair + 1], high))
  }
  return fragment;
}

FragmentB make_b(Word words[B_WORDS]) {
  FragmentB fragment;
  UNROLL for (int pair = 0; pair < B_WORDS / 2; ++pair) {
    uint high = nearly_rounded(words[2 * pair], words[2 * pair + 1]);
    SET_WORD(fragment.high, pair, high)
    SET_WORD(fragment.low, pair, low_word(words[2 * pair], words[2 * pair + 1], high))
  }
  return fragment;
}

void multiply(FragmentA a, FragmentB b, inout FragmentC c) {
  c = coopMatMulAdd(a.low, b.high, c);
  c = coopMatMulAdd(a.high, b.low, c);
  c = coopMatMulAdd(a.high, b.high, c);
}

#endif
#endif
