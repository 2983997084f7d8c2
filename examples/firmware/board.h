// What the emulated board offers to a program.

void print(const char *text);
void print_number(int number);
_Noreturn void stop(int status);
