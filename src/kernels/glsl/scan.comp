// Running reductions. LANES invocations share a line of WIDTH rows. In each turn every lane scans a piece by itself,
// and then learns the total of all that precedes it.
//   Element identity();
//   Element combine(Element left, Element right);
//   Fetched fetch_piece(int line, int piece);
//   void unpack_piece(Fetched fetched, int line, int piece, out Element elements[WIDTH][PIECE_LENGTH], out bool restarts[WIDTH][PIECE_LENGTH]);
//   void finish(int line, int piece, Element results[WIDTH][PIECE_LENGTH]);

const int LINES_IN_GROUP = THREADS / LANES;
// Neighbouring invocations read neighbouring memory, which is either along a line or across lines.
const int LANE_STRIDE = ACROSS_LINES != 0 ? LINES_IN_GROUP : 1;
#ifdef SUBGROUP_SIZE
const int SHUFFLED_SPAN = SUBGROUP_SIZE;
#else
const int SHUFFLED_SPAN = 1;
#endif
const int SHARED_LANES = LANES * LANE_STRIDE > SHUFFLED_SPAN ? THREADS : 1;

// The reduction of a stretch of one row, since its last restart if it has one.
struct Total {
  Element value;
  bool restarted;
};

Total joined(Total left, Total right) {
  return Total(right.restarted ? right.value : combine(left.value, right.value), left.restarted || right.restarted);
}

shared Element lane_values[WIDTH][SHARED_LANES];
#if SEGMENTED
shared bool lane_restarts[WIDTH][SHARED_LANES];
#endif

// Gets the totals of the invocation whose number differs in the bit `stride`.
void exchange(int stride, Total own[WIDTH], out Total other[WIDTH]) {
#ifdef SUBGROUP_SIZE
  if (stride < SHUFFLED_SPAN) {
    UNROLL for (int row = 0; row < WIDTH; ++row) {
      other[row] = Total(subgroupShuffleXor(own[row].value, stride), SEGMENTED != 0 && subgroupShuffleXor(own[row].restarted, stride));
    }
    return;
  }
#endif
  int thread = thread_number() % SHARED_LANES;
  UNROLL for (int row = 0; row < WIDTH; ++row) {
    lane_values[row][thread] = own[row].value;
#if SEGMENTED
    lane_restarts[row][thread] = own[row].restarted;
#endif
  }
  barrier();
  UNROLL for (int row = 0; row < WIDTH; ++row) {
    other[row] = Total(lane_values[row][thread ^ stride], false);
#if SEGMENTED
    other[row].restarted = lane_restarts[row][thread ^ stride];
#endif
  }
  barrier();
}

// Turns each lane's own totals into those of all lanes, and gives those of the lanes before it.
void scan_lanes(inout Total totals[WIDTH], out Total before[WIDTH]) {
  UNROLL for (int row = 0; row < WIDTH; ++row) before[row] = Total(identity(), false);
  UNROLL_FOR_SPEED for (int stride = LANE_STRIDE; stride < LANES * LANE_STRIDE; stride *= 2) {
    Total other[WIDTH];
    exchange(stride, totals, other);
    bool is_later = (thread_number() & stride) != 0;
    UNROLL for (int row = 0; row < WIDTH; ++row) {
      if (is_later) before[row] = joined(other[row], before[row]);
      totals[row] = is_later ? joined(other[row], totals[row]) : joined(totals[row], other[row]);
    }
  }
}

void main() {
  int group = group_number();
  if (group < 0) return;
  int line = group * LINES_IN_GROUP + (ACROSS_LINES != 0 ? thread_number() % LINES_IN_GROUP : thread_number() / LANES);
  int lane = thread_number() / LANE_STRIDE % LANES;

  Total carried[WIDTH];
  UNROLL for (int row = 0; row < WIDTH; ++row) carried[row] = Total(identity(), false);
  Fetched fetched;
  if (TURNS > 0) fetched = fetch_piece(line, lane);
  [[dont_unroll]] for (int turn = 0; turn < TURNS; ++turn) {
    int piece = turn * LANES + lane;
    Element elements[WIDTH][PIECE_LENGTH];
    bool restarts[WIDTH][PIECE_LENGTH];
    unpack_piece(fetched, line, piece, elements, restarts);
    if (turn + 1 < TURNS) fetched = fetch_piece(line, piece + LANES);

    Total running[WIDTH][PIECE_LENGTH];
    Total totals[WIDTH];
    UNROLL for (int row = 0; row < WIDTH; ++row) {
      totals[row] = running[row][0] = Total(elements[row][0], restarts[row][0]);
      UNROLL for (int i = 1; i < PIECE_LENGTH; ++i) totals[row] = running[row][i] = joined(totals[row], Total(elements[row][i], restarts[row][i]));
    }
    Total before[WIDTH];
    scan_lanes(totals, before);
    UNROLL for (int row = 0; row < WIDTH; ++row) {
      Total earlier = joined(carried[row], before[row]);
      UNROLL for (int i = 0; i < PIECE_LENGTH; ++i) elements[row][i] = joined(earlier, running[row][i]).value;
      carried[row] = joined(carried[row], totals[row]);
    }
    finish(line, piece, elements);
  }
}
