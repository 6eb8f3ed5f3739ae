/* Loads the library with RTLD_LOCAL, as language runtimes do. Usage: local_host LIBRARY */
#include <dlfcn.h>
#include <stdio.h>

#include "tensorflow/c/c_api.h"

#define FOUND(name) ((__typeof(&name))dlsym(library, #name))

int main(int count, char** arguments) {
  for (int round = 0; round < 2; round++) {
    void* library = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
    TF_Status* status = FOUND(TF_NewStatus)();
    TF_OperationDescription* description = FOUND(TF_NewOperation)(FOUND(TF_NewGraph)(), "NoOp", "nothing");
    FOUND(TF_FinishOperation)(description, status);
    printf("%d %s\n", FOUND(TF_GetCode)(status), FOUND(TF_Message)(status));
    dlclose(library);
  }
}
