// What every generated kernel starts with.
#extension GL_EXT_control_flow_attributes : require
#if HAS_FLOAT16
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif
#if HAS_INT8
#extension GL_EXT_shader_8bit_storage : require
#endif
#if HAS_INT64
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#endif
#ifdef SUBGROUP_SIZE
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_vote : require
#endif
#extension GL_EXT_spirv_intrinsics : require

#if PRESERVES_SPECIAL_VALUES
// SignedZeroInfNanPreserve for 32-bit floats: without it a driver may assume that there is no NaN.
spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4466], 4461, 32);
#endif

// For loops that index arrays of registers.
#define UNROLL [[unroll]]
#if IS_SOFTWARE
#define UNROLL_FOR_SPEED
#else
#define UNROLL_FOR_SPEED [[unroll]]
#endif

#define INFINITY uintBitsToFloat(0x7f800000u)

layout(local_size_x = THREADS) in;

layout(std430, binding = 0) restrict buffer Status {
  int fault;
  int fault_index;
  int fault_extent;
};

// Kernels that differ only in shiftable numbers have one text, which adds a parameter to each of those.
#define SHIFTABLE(bits) (bits)
#ifndef SHIFTS
#define SHIFTS 0
#endif

#if PARAMETERS + SHIFTS > 0
layout(std140, binding = 1) uniform Parameters { ivec4 parameters[(PARAMETERS + SHIFTS + 3) / 4]; };
#endif

// The workgroup's number, or -1 for one that only fills the last row of a folded grid.
int group_number() {
#if FOLDED_GRID
  int group = int(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x);
  return group < GROUPS ? group : -1;
#else
  return int(gl_WorkGroupID.x & 0x7fffffffu);
#endif
}

// The invocation's number in its workgroup. Neighbouring numbers share a subgroup.
int thread_number() {
#ifdef SUBGROUP_SIZE
  return int(gl_SubgroupID * SUBGROUP_SIZE + gl_SubgroupInvocationID);
#else
  return int(gl_LocalInvocationID.x);
#endif
}

// The values of kernels::Fault.
const int INDEX_OUT_OF_RANGE = 1;
const int INT64_OVERFLOW = 2;

void report(int kind, int index, int extent) {
  if (atomicCompSwap(fault, 0, kind) == 0) {
    fault_index = index;
    fault_extent = extent;
  }
}

bool check_index(int index, int extent, bool in_use) {
  bool in_range = uint(index) < uint(extent);
  if (in_use && !in_range) report(INDEX_OUT_OF_RANGE, index, extent);
  return in_range;
}

int floor_divide(int dividend, int divisor) {
  return dividend >= 0 ? int(uint(dividend) / uint(divisor)) : ~int(uint(~dividend) / uint(divisor));
}
int floor_remainder(int dividend, int divisor) { return dividend - floor_divide(dividend, divisor) * divisor; }

int maximum(int left, int right) { return max(left, right); }
int minimum(int left, int right) { return min(left, right); }
float maximum(float left, float right) { return !(left < right) && !isnan(right) ? left : right; }
float minimum(float left, float right) { return !(left > right) && !isnan(right) ? left : right; }
float exponential(float value) { return exp(value); }

// To nearest even. Drivers are free to round otherwise in their own conversions.
float round_to_float16(float value) {
  float magnitude = abs(value);
  uint bits = floatBitsToUint(magnitude);
  float rounded = magnitude < 6.103515625e-5 ? roundEven(magnitude * 16777216.0) * (1.0 / 16777216.0)
                                             : uintBitsToFloat((bits + 0xfffu + (bits >> 13 & 1u)) & ~0x1fffu);
  if (magnitude >= 65520.0) rounded = INFINITY;
  return isnan(value) ? value : uintBitsToFloat(floatBitsToUint(rounded) | (floatBitsToUint(value) & 0x80000000u));
}

float round_to_bfloat16(float value) {
  uint bits = floatBitsToUint(value);
  return uintBitsToFloat(isnan(value) ? 0x7fc00000u : (bits + 0x7fffu + (bits >> 16 & 1u)) & 0xffff0000u);
}

// Two 16-bit elements as one word. Devices have one instruction for it, which compilers find only in this form.
#if HAS_FLOAT16
#define pair_of(low, low_half, high, high_half) \
  packFloat2x16(f16vec2(unpackFloat2x16(low)[low_half], unpackFloat2x16(high)[high_half]))
#else
#define pair_of(low, low_half, high, high_half) ((low) >> 16 * (low_half) & 0xffffu | (high) >> 16 * (high_half) << 16)
#endif

// An instruction takes one constant, so a mask and a flip are one instruction only if the compiler cannot see the other.
#define in_register(bits) ((bits) + gl_WorkGroupID.z)

// Keeps finite values finite when float32 is narrowed for speed.
float saturate_float16(float value) { return abs(value) < INFINITY ? clamp(value, -65504.0, 65504.0) : value; }

// Makes a value depend on an index, so that the index is checked.
#define after_check(value, index) (value)

#if HAS_INT64
int64_t maximum(int64_t left, int64_t right) { return max(left, right); }
int64_t minimum(int64_t left, int64_t right) { return min(left, right); }
int64_t unpack_int64(uvec2 words) { return packInt2x32(ivec2(words)); }
uvec2 pack_int64(int64_t value) { return uvec2(unpackInt2x32(value)); }
bool check_index(int64_t index, int extent, bool in_use) {
  return check_index(int(clamp(index, -0x80000000l, 0x7fffffffl)), extent, in_use);
}
#else
// int64 is computed in 32 bits, and a value that does not fit fails the run.
int narrowed(int low, bool fits) {
  if (!fits) report(INT64_OVERFLOW, 0, 0);
  return low;
}
int unpack_int64(uvec2 words) { return narrowed(int(words.x), int(words.y) == int(words.x) >> 31); }
uvec2 pack_int64(int value) { return uvec2(value, value >> 31); }
int checked_add(int left, int right) {
  int sum = left + right;
  return narrowed(sum, ((left ^ sum) & (right ^ sum)) >= 0);
}
int checked_subtract(int left, int right) {
  int difference = left - right;
  return narrowed(difference, ((left ^ right) & (left ^ difference)) >= 0);
}
int checked_multiply(int left, int right) {
  int high;
  int low;
  imulExtended(left, right, high, low);
  return narrowed(low, high == low >> 31);
}
int checked_shift_left(int value, int count) {
  int shifted = value << min(count, 31);
  return narrowed(shifted, value == 0 || (count < 32 && shifted >> count == value));
}
int checked_truncate(float value) { return narrowed(int(value), !(abs(value) >= 2147483648.0)); }
#endif

#if HAS_FLOAT64
double maximum(double left, double right) { return !(left < right) && !isnan(right) ? left : right; }
double minimum(double left, double right) { return !(left > right) && !isnan(right) ? left : right; }
double unpack_float64(uvec2 words) { return packDouble2x32(words); }
uvec2 pack_float64(double value) { return unpackDouble2x32(value); }

// GLSL has no exp for doubles: a power of two times a short Taylor series.
double exponential(double value) {
  if (!(abs(value) < 750.0lf)) return double(exp(float(value)));
  double power = roundEven(value * 1.4426950408889634lf);
  precise double rest = value - power * 0.693147180369123816490lf - power * 1.90821492927058770002e-10lf;
  double series = 1.0lf;
  for (int term = 14; term > 0; --term) series = 1.0lf + series * rest / double(term);
  int half_power = int(power) / 2;
  return series * ldexp(1.0lf, half_power) * ldexp(1.0lf, int(power) - half_power);
}
#endif
