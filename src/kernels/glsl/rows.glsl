// Reductions, softmax and norms. ROW_LANES invocations share a row. They reduce it in stages, each of which may use
// the totals of those before, and then write its outputs.
//   struct Totals;
//   int turns_of(int stage);
//   void start_totals(out Totals totals);
//   void add_to_totals(int stage, int row, int position, inout Totals totals);
//   void merge_totals(int stage, inout Totals totals, Totals other);
//   Totals shuffled(Totals totals, uint mask);      with subgroups
//   void write_row(int row, int position, Totals totals);

const int ROWS_IN_GROUP = THREADS / ROW_LANES;
// Neighbouring invocations read neighbouring memory, which is either along a row or across rows.
const int LANE_STRIDE = ACROSS_ROWS != 0 ? ROWS_IN_GROUP : 1;
const int SPAN = ROW_LANES * LANE_STRIDE;
#if ROW_SHUFFLES
const int SHUFFLED_SPAN = SPAN < SUBGROUP_SIZE ? SPAN : SUBGROUP_SIZE;
#else
const int SHUFFLED_SPAN = 1;
#endif
const int FIRST_SHARED_STRIDE = SHUFFLED_SPAN > LANE_STRIDE ? SHUFFLED_SPAN : LANE_STRIDE;
const int RADIX = 16;

shared Totals lane_totals[FIRST_SHARED_STRIDE < SPAN ? THREADS : 1];

// Every lane of the row ends with the same bits.
void merge_lanes(int stage, int thread, inout Totals totals) {
#if ROW_SHUFFLES
  UNROLL for (int stride = LANE_STRIDE; stride < SHUFFLED_SPAN; stride *= 2) {
    merge_totals(stage, totals, shuffled(totals, uint(stride)));
  }
#endif
  UNROLL for (int stride = FIRST_SHARED_STRIDE; stride < SPAN; stride *= RADIX) {
    int count = min(RADIX, SPAN / stride);
    int first = thread & ~((count - 1) * stride);
    lane_totals[thread] = totals;
    barrier();
    totals = lane_totals[first];
    UNROLL_FOR_SPEED for (int other = 1; other < count; ++other) merge_totals(stage, totals, lane_totals[first + other * stride]);
    barrier();
  }
}

void compute_rows(int group) {
  int thread = thread_number();
  int lane = thread / LANE_STRIDE % ROW_LANES;
  int row = group * ROWS_IN_GROUP + (ACROSS_ROWS != 0 ? thread % ROWS_IN_GROUP : thread / ROW_LANES);

  Totals totals;
  start_totals(totals);
  UNROLL for (int stage = 0; stage < STAGES; ++stage) {
    TURN_LOOP for (int turn = 0; turn < turns_of(stage); ++turn) add_to_totals(stage, row, turn * ROW_LANES + lane, totals);
    merge_lanes(stage, thread, totals);
  }
  TURN_LOOP for (int turn = 0; turn < OUTPUT_TURNS; ++turn) write_row(row, turn * ROW_LANES + lane, totals);
}
