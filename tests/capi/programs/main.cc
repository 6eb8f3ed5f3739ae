// Usage: program CASE[,CASE ...] SAVED_MODEL PLUG_INS [ARGUMENT ...]
#include "support.h"

int main(int count, char** given) {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  NEED(count > 3);
  arguments = given + 2;
  for (char* name; (name = strsep(&given[1], ","));) {
    Case* found = Case::last;
    while (found && strcmp(found->name, name)) found = found->before;
    NEED(found);
    found->body();
  }
}

#include "eager.cc"
#include "extensions.cc"
#include "graphs.cc"
#include "own.cc"
