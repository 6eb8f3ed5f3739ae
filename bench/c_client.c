/* Usage: OUTPUT_NODE=NAME c_client MODEL INPUT_FILE ANSWER_FILE SECONDS DIMENSION...
 * Prints the monotonic clock at the first answer, and then the median seconds of TF_SessionRun. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "tensorflow/c/c_api.h"

static TF_Status* status;
static TF_Session* session;
static TF_Output input, output;
static TF_Tensor* x;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static void check(void) {
  if (TF_GetCode(status) != TF_OK) fprintf(stderr, "%s\n", TF_Message(status)), exit(1);
}

static TF_Tensor* run(void) {
  TF_Tensor* y;
  TF_SessionRun(session, NULL, &input, &x, 1, &output, &y, 1, NULL, 0, NULL, status);
  check();
  return y;
}

static int compare(const void* first, const void* second) {
  return (*(double*)first > *(double*)second) - (*(double*)first < *(double*)second);
}

int main(int argc, char** argv) {
  const char* tag = "serve";
  TF_Graph* graph = TF_NewGraph();
  status = TF_NewStatus();
  session = TF_LoadSessionFromSavedModel(TF_NewSessionOptions(), NULL, argv[1], &tag, 1, graph, NULL, status);
  check();
  input.oper = TF_GraphOperationByName(graph, "serving_default_x");
  output.oper = TF_GraphOperationByName(graph, getenv("OUTPUT_NODE"));

  TF_DataType type = TF_OperationOutputType(input);
  int64_t dims[8];
  size_t bytes = TF_DataTypeSize(type);
  for (int axis = 0; axis < argc - 5; axis++) bytes *= dims[axis] = atol(argv[5 + axis]);
  x = TF_AllocateTensor(type, dims, argc - 5, bytes);
  if (fread(TF_TensorData(x), 1, bytes, fopen(argv[2], "rb")) != bytes) return 1;
  TF_Tensor* y = run();
  double answered = now();

  /* As long again comes first, for the engine to settle. */
  static double samples[1 << 20];
  int count = 0;
  for (double end = now() + atof(argv[4]); now() < end;) TF_DeleteTensor(run());
  for (double end = now() + atof(argv[4]); count < 5 || (now() < end && count < 1 << 20); count++) {
    double began = now();
    TF_DeleteTensor(y);
    y = run();
    samples[count] = now() - began;
  }
  qsort(samples, count, sizeof *samples, compare);
  fwrite(TF_TensorData(y), 1, TF_TensorByteSize(y), fopen(argv[3], "wb"));
  printf("%.9f %.9f\n", answered, samples[count / 2]);
}
