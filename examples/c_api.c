/* Runs a SavedModel that has one float input, x, on an example of ones. See docs/c-api.md.
 * Usage: c_api SAVED_MODEL_FOLDER */
#include <stdio.h>
#include <stdlib.h>

#include "tensorflow/c/c_api.h"

static void check(TF_Status* status) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "error: %s\n", TF_Message(status));
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) return fprintf(stderr, "usage: %s SAVED_MODEL_FOLDER\n", argv[0]), 2;
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  const char* tag = "serve";
  TF_Session* session = TF_LoadSessionFromSavedModel(options, NULL, argv[1], &tag, 1, graph, NULL, status);
  check(status);

  TF_Output input = {TF_GraphOperationByName(graph, "serving_default_x"), 0};
  TF_Output output = {TF_GraphOperationByName(graph, "StatefulPartitionedCall"), 0};
  int rank = TF_GraphGetTensorNumDims(graph, input, status);
  check(status);
  if (rank < 0 || rank > 8) return fprintf(stderr, "error: the input's rank must be 0 to 8\n"), 1;
  int64_t dims[8], count = 1;
  TF_GraphGetTensorShape(graph, input, dims, rank, status);
  for (int axis = 0; axis < rank; axis++) {
    if (dims[axis] < 0) dims[axis] = 1;
    count *= dims[axis];
  }

  TF_Tensor *x = TF_AllocateTensor(TF_FLOAT, dims, rank, count * sizeof(float)), *y;
  for (int64_t index = 0; index < count; index++) ((float*)TF_TensorData(x))[index] = 1;
  TF_SessionRun(session, NULL, &input, &x, 1, &output, &y, 1, NULL, 0, NULL, status);
  check(status);
  for (int64_t index = 0; index < TF_TensorElementCount(y); index++)
    printf(index ? " %.3g" : "%.3g", ((float*)TF_TensorData(y))[index]);
  printf("\n");

  TF_DeleteTensor(x);
  TF_DeleteTensor(y);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
}
