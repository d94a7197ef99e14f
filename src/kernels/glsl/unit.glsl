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
// Rounds by hand, since a driver's conversion may truncate. NaN is lost, which attention's sums keep apart.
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

// A float32 is exactly the sum of three bfloat16, each with eight of its bits, largest first. Two would leave an
// error that deep networks amplify past float32's bound.
struct FragmentA {
  MatrixA high, middle, low;
};
struct FragmentB {
  MatrixB high, middle, low;
};

vec2 without_upper_halves(vec2 values) { return values - uintBitsToFloat(floatBitsToUint(values) & 0xffff0000u); }

#define SPLIT_INTO(planes, words)                                      \
  UNROLL for (int pair = 0; pair < words.length() / 2; ++pair) {       \
    vec2 high = vec2(words[2 * pair], words[2 * pair + 1]);            \
    vec2 middle = without_upper_halves(high);                          \
    vec2 low = without_upper_halves(middle);                           \
    SET_WORD(planes.high, pair, upper_halves(high.x, high.y))          \
    SET_WORD(planes.middle, pair, upper_halves(middle.x, middle.y))    \
    SET_WORD(planes.low, pair, upper_halves(low.x, low.y))             \
  }

FragmentA make_a(Word words[A_WORDS]) {
  FragmentA planes;
  SPLIT_INTO(planes, words)
  return planes;
}

FragmentB make_b(Word words[B_WORDS]) {
  FragmentB planes;
  SPLIT_INTO(planes, words)
  return planes;
}

// The six products that reach float32's precision, smallest first. Matrix hardware truncates as it adds, so they
// start from zero and join the running sums by an ordinary addition.
void multiply(FragmentA a, FragmentB b, inout FragmentC c) {
  FragmentC step = coopMatMulAdd(a.low, b.high, zero_sums());
  step = coopMatMulAdd(a.high, b.low, step);
  step = coopMatMulAdd(a.middle, b.middle, step);
  step = coopMatMulAdd(a.middle, b.high, step);
  step = coopMatMulAdd(a.high, b.middle, step);
  c = c + coopMatMulAdd(a.high, b.high, step);
}

#endif
#endif
