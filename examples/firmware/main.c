// Draws stripes in four directions, and asks the model which way each picture's run.

#include "board.h"
#include "stripes.h"

enum { SIDE = 24, GUARD_BYTES = 64, GUARD = 0xA5 };

static const struct {
  const char *name;
  int per_row, per_column;
} directions[STRIPES_MAIN_RESULT0_COUNT] = {
    {"horizontal", 1, 0}, {"vertical", 0, 1}, {"falling", 1, 3}, {"rising", 1, 1}};

static int8_t picture[STRIPES_MAIN_ARG0_COUNT];
static int8_t scores[STRIPES_MAIN_RESULT0_COUNT];
// The bytes after the scratch show whether the model keeps within it.
static _Alignas(STRIPES_MAIN_SCRATCH_ALIGNMENT) uint8_t
    scratch[STRIPES_MAIN_SCRATCH_BYTES + GUARD_BYTES];

static void draw(int direction) {
  for (int y = 0; y < SIDE; y++)
    for (int x = 0; x < SIDE; x++) {
      int phase = y * directions[direction].per_row + x * directions[direction].per_column;
      picture[y * SIDE + x] = phase % 4 == 0 ? 100 : -100;
    }
}

int main(void) {
  for (int n = 0; n < GUARD_BYTES; n++) scratch[STRIPES_MAIN_SCRATCH_BYTES + n] = GUARD;

  for (int drawn = 0; drawn < STRIPES_MAIN_RESULT0_COUNT; drawn++) {
    draw(drawn);
    stripes_main(picture, scores, scratch);
    int best = 0;
    print(directions[drawn].name);
    print(":");
    for (int n = 0; n < STRIPES_MAIN_RESULT0_COUNT; n++) {
      print(" ");
      print_number(scores[n]);
      if (scores[n] > scores[best]) best = n;
    }
    print(" -> ");
    print(directions[best].name);
    print("\n");
  }

  for (int n = 0; n < GUARD_BYTES; n++)
    if (scratch[STRIPES_MAIN_SCRATCH_BYTES + n] != GUARD) return 1;
  return 0;
}
