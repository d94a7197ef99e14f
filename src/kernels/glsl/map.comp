// Each invocation computes one small tile of a map or scatter, whose ordered axes are the steps.
//   void compute(int tile, int step);

void main() {
  int group = group_number();
  int tile = group * THREADS + thread_number();
  if (group < 0 || tile >= TILES) return;
  for (int step = 0; step < STEPS; ++step) compute(tile, step);
}
