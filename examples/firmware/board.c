// The start-up code and the two ports of the board that board.py emulates.

#include "board.h"

#define SERIAL_PORT (*(volatile int *)0x40000000)
#define STOP_PORT (*(volatile int *)0x40000004)

extern char data_in_flash[], data_start[], data_end[], bss_end[];
int main(void);

void print(const char *text) {
  while (*text) SERIAL_PORT = *text++;
}

void print_number(int number) {
  if (number < 0) SERIAL_PORT = '-';
  unsigned size = number < 0 ? -(unsigned)number : (unsigned)number;
  if (size >= 10) print_number(size / 10);
  SERIAL_PORT = '0' + size % 10;
}

_Noreturn void stop(int status) {
  for (;;) STOP_PORT = status;
}

// A model that was compiled with --checks calls this if a check fails.
void __xb_fail(int kind, const char *message) {
  print(message);
  stop(100 + kind);
}

void reset(void) {
  const char *from = data_in_flash;
  for (char *to = data_start; to < data_end; to++) *to = *from++;
  for (char *to = data_end; to < bss_end; to++) *to = 0;
  stop(main());
}
