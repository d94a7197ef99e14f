// A bitonic sort of lines of RUN entries in shared memory. An entry is a key and its position, so no two are equal
// and the sort is stable. Between barriers an invocation holds eight entries, for three levels of the network.
//   void load_keys(int line, int piece, out Key keys[8]);
//   void finish(int line, int piece, Entry entries[8]);

const int LINE_PIECES = RUN / 8;

shared Entry table[GROUP_PIECES * 8];

// Spreads the entries that a subgroup reads together over the banks, at any stride.
#define SLOT(index) table[(index) ^ ((index) >> 3 & 15)]

// One level, on entries `distance` apart.
void order_pairs(inout Entry entries[8], int distance, int first, int size) {
  UNROLL for (int pair = 0; pair < 4; ++pair) {
    int low = pair / distance * 2 * distance + pair % distance;
    Entry left = entries[low];
    Entry right = entries[low + distance];
    // Neighbouring sequences go in opposite directions, until one is the whole line.
    bool descending = ((first | low) & size & (RUN - 1)) != 0;
    bool swaps = (right.x < left.x || (right.x == left.x && right.y < left.y)) != descending;
    entries[low] = swaps ? right : left;
    entries[low + distance] = swaps ? left : right;
  }
}

void start_piece(int group, int piece) {
  Key keys[8];
  load_keys(group * (GROUP_PIECES / LINE_PIECES) + piece / LINE_PIECES, piece % LINE_PIECES, keys);
  Entry entries[8];
  UNROLL for (int i = 0; i < 8; ++i) entries[i] = Entry(keys[i], piece % LINE_PIECES * 8 + i);
  UNROLL for (int size = 2; size <= 8; size *= 2) {
    UNROLL for (int distance = size / 2; distance > 0; distance /= 2) order_pairs(entries, distance, piece * 8, size);
  }
  UNROLL for (int i = 0; i < 8; ++i) SLOT(piece * 8 + i) = entries[i];
}

// The levels from `top` down, up to three, of the merge into sequences of `size`.
void merge_piece(int piece, int size, int top) {
  int stride = max(top >> 2, 1);
  int first = (piece & -stride) * 8 + (piece & (stride - 1));
  Entry entries[8];
  UNROLL for (int i = 0; i < 8; ++i) entries[i] = SLOT(first + i * stride);
  if (top >= 4) order_pairs(entries, 4, first, size);
  if (top >= 2) order_pairs(entries, 2, first, size);
  order_pairs(entries, 1, first, size);
  UNROLL for (int i = 0; i < 8; ++i) SLOT(first + i * stride) = entries[i];
}

void finish_piece(int group, int piece) {
  Entry entries[8];
  UNROLL for (int i = 0; i < 8; ++i) entries[i] = SLOT(piece * 8 + i);
  finish(group * (GROUP_PIECES / LINE_PIECES) + piece / LINE_PIECES, piece % LINE_PIECES, entries);
}

#define FOR_OWN_PIECES for (int turn = 0, piece = thread_number(); turn < GROUP_PIECES / THREADS; ++turn, piece += THREADS)

void main() {
  int group = group_number();
  if (group < 0) return;
  FOR_OWN_PIECES start_piece(group, piece);
  barrier();
  // Unrolled, it would spend longer fetching its code than sorting.
  [[dont_unroll]] for (int size = 16; size <= RUN; size *= 2) {
    [[dont_unroll]] for (int top = size / 2; top > 0; top /= 8) {
      FOR_OWN_PIECES merge_piece(piece, size, top);
      barrier();
    }
  }
  FOR_OWN_PIECES finish_piece(group, piece);
}
