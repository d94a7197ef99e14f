// Reductions, softmax and norms. LANES invocations share a row. They reduce it in stages, each of which may use
// the totals of those before, and then write its outputs.
//   struct Totals;
//   int turns_of(int stage);
//   void start(out Totals totals);
//   void accumulate(int stage, int row, int position, inout Totals totals);
//   void merge(int stage, inout Totals totals, Totals other);
//   Totals shuffled(Totals totals, uint mask);      with subgroups
//   void finish(int row, int position, Totals totals);

const int ROWS_IN_GROUP = THREADS / LANES;
// Neighbouring invocations read neighbouring memory, which is either along a row or across rows.
const int LANE_STRIDE = ACROSS_ROWS != 0 ? ROWS_IN_GROUP : 1;
const int SPAN = LANES * LANE_STRIDE;
#ifdef SUBGROUP_SIZE
const int SHUFFLED_SPAN = SPAN < SUBGROUP_SIZE ? SPAN : SUBGROUP_SIZE;
#else
const int SHUFFLED_SPAN = 1;
#endif
const int FIRST_SHARED_STRIDE = SHUFFLED_SPAN > LANE_STRIDE ? SHUFFLED_SPAN : LANE_STRIDE;
const int RADIX = 16;

shared Totals partial[FIRST_SHARED_STRIDE < SPAN ? THREADS : 1];

// Every lane of the row ends with the same bits.
void merge_lanes(int stage, int thread, inout Totals totals) {
#ifdef SUBGROUP_SIZE
  UNROLL for (int stride = LANE_STRIDE; stride < SHUFFLED_SPAN; stride *= 2) {
    merge(stage, totals, shuffled(totals, uint(stride)));
  }
#endif
  UNROLL for (int stride = FIRST_SHARED_STRIDE; stride < SPAN; stride *= RADIX) {
    int count = min(RADIX, SPAN / stride);
    int first = thread & ~((count - 1) * stride);
    partial[thread] = totals;
    barrier();
    totals = partial[first];
    UNROLL_FOR_SPEED for (int other = 1; other < count; ++other) merge(stage, totals, partial[first + other * stride]);
    barrier();
  }
}

void main() {
  int group = group_number();
  if (group < 0) return;
  int thread = thread_number();
  int lane = thread / LANE_STRIDE % LANES;
  int row = group * ROWS_IN_GROUP + (ACROSS_ROWS != 0 ? thread % ROWS_IN_GROUP : thread / LANES);

  Totals totals;
  start(totals);
  UNROLL for (int stage = 0; stage < STAGES; ++stage) {
    TURN_LOOP for (int turn = 0; turn < turns_of(stage); ++turn) accumulate(stage, row, turn * LANES + lane, totals);
    merge_lanes(stage, thread, totals);
  }
  TURN_LOOP for (int turn = 0; turn < OUTPUT_TURNS; ++turn) finish(row, turn * LANES + lane, totals);
}
