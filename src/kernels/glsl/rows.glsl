// Reductions, softmax and norms. ROW_LANES invocations share a row. They reduce it in stages, each of which may use
// the totals of those before, and then write its outputs.
//   struct Totals;
//   int turns_of(int stage);
//   void start_totals(out Totals totals);
//   FetchedFirst fetch_first(int row, int position);
//   void add_first(FetchedFirst fetched, int row, int position, inout Totals totals);      stage 0
//   void add_later(int stage, int row, int position, inout Totals totals);
//   void merge_totals(int stage, inout Totals totals, Totals other);
//   Totals shuffled(Totals totals, uint mask);      with subgroups
//   FetchedOutput fetch_output(int row, int position);
//   void write_output(FetchedOutput fetched, int row, int position, Totals totals);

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

int row_in(int group) { return group * ROWS_IN_GROUP + (ACROSS_ROWS != 0 ? thread_number() % ROWS_IN_GROUP : thread_number() / ROW_LANES); }
int position_in(int turn) { return turn * ROW_LANES + thread_number() / LANE_STRIDE % ROW_LANES; }

// Where rows are few and short, the row and the weights of its norm are all asked for at the start.
#if FETCHES_ROWS
FetchedFirst fetched_first[FIRST_TURNS];
FetchedOutput fetched_outputs[OUTPUT_TURNS];
void fetch_rows(int group) {
  UNROLL for (int turn = 0; turn < FIRST_TURNS; ++turn) fetched_first[turn] = fetch_first(row_in(group), position_in(turn));
  UNROLL for (int turn = 0; turn < OUTPUT_TURNS; ++turn) fetched_outputs[turn] = fetch_output(row_in(group), position_in(turn));
}
#define FIRST_AT(row, turn) fetched_first[turn]
#define OUTPUT_AT(row, turn) fetched_outputs[turn]
#else
void fetch_rows(int group) {}
#define FIRST_AT(row, turn) fetch_first(row, position_in(turn))
#define OUTPUT_AT(row, turn) fetch_output(row, position_in(turn))
#endif

void compute_rows(int group) {
  int row = row_in(group);
  Totals totals;
  start_totals(totals);
  TURN_LOOP for (int turn = 0; turn < FIRST_TURNS; ++turn) add_first(FIRST_AT(row, turn), row, position_in(turn), totals);
  merge_lanes(0, thread_number(), totals);
  UNROLL for (int stage = 1; stage < STAGES; ++stage) {
    TURN_LOOP for (int turn = 0; turn < turns_of(stage); ++turn) add_later(stage, row, position_in(turn), totals);
    merge_lanes(stage, thread_number(), totals);
  }
  TURN_LOOP for (int turn = 0; turn < OUTPUT_TURNS; ++turn) write_output(OUTPUT_AT(row, turn), row, position_in(turn), totals);
}
