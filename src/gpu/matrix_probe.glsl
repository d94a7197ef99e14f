// One subgroup shows which matrix entries each of its lanes holds, and multiplies fragments that the host filled.
// The includer defines OPERAND, SUM, M, N, K, LANES and CAPACITY, which is at least the size of each matrix.

#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_control_flow_attributes : require

layout(local_size_x = LANES) in;

struct Entry {
  int row;
  int column;
  int value;
};

layout(binding = 0) buffer Fragments {
  int lengths[3];
  Entry entries[3][LANES][CAPACITY];  // A, B and C, by lane and element.
};

shared OPERAND operands[CAPACITY];
shared SUM sums[CAPACITY];

// Loads a matrix of row numbers and then one of column numbers, because a position may not fit one operand.
#define LOCATE(which, matrix, table, type, columns)                                                \
  lengths[which] = matrix.length();                                                                \
  [[unroll]] for (int pass = 0; pass < 2; ++pass) {                                                \
    barrier();                                                                                     \
    for (int i = lane; i < CAPACITY; i += LANES) {                                                 \
      table[i] = type(float(pass == 0 ? i / columns : i % columns));                               \
    }                                                                                              \
    barrier();                                                                                     \
    coopMatLoad(matrix, table, 0, columns, gl_CooperativeMatrixLayoutRowMajor);                    \
    [[unroll]] for (int i = 0; i < matrix.length(); ++i) {                                         \
      if (pass == 0) entries[which][lane][i].row = int(float(matrix[i]));                          \
      if (pass == 1) entries[which][lane][i].column = int(float(matrix[i]));                       \
    }                                                                                              \
  }

#define FILL(which, matrix, type) \
  [[unroll]] for (int i = 0; i < matrix.length(); ++i) matrix[i] = type(float(entries[which][lane][i].value));

void main() {
  const int lane = int(gl_SubgroupInvocationID);
  coopmat<OPERAND, gl_ScopeSubgroup, M, K, gl_MatrixUseA> a;
  coopmat<OPERAND, gl_ScopeSubgroup, K, N, gl_MatrixUseB> b;
  coopmat<SUM, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator> c;
  LOCATE(0, a, operands, OPERAND, K)
  LOCATE(1, b, operands, OPERAND, N)
  LOCATE(2, c, sums, SUM, N)

  FILL(0, a, OPERAND)
  FILL(1, b, OPERAND)
  FILL(2, c, SUM)
  c = coopMatMulAdd(a, b, c);
  [[unroll]] for (int i = 0; i < c.length(); ++i) entries[2][lane][i].value = int(c[i]);
}
