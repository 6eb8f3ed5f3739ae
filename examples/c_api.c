/* Runs a SavedModel that has one float input, x, on an example of ones, and prints its first output.
 * See docs/c-api.md.
 * Usage: c_api SAVED_MODEL_FOLDER */
#include <stdio.h>
#include <stdlib.h>

#include "tensorflow/c/c_api.h"

static void check(TF_Status* status) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "error: %s\n", TF_Message(status));
  exit(1);
}

static void print(const TF_Tensor* tensor) {
  for (int64_t index = 0; index < TF_TensorElementCount(tensor); index++) {
    if (index) printf(" ");
    if (TF_TensorType(tensor) == TF_FLOAT) {
      printf("%.3g", ((float*)TF_TensorData(tensor))[index]);
    } else if (TF_TensorType(tensor) == TF_STRING) {
      const TF_TString* text = (TF_TString*)TF_TensorData(tensor) + index;
      printf("%.*s", (int)TF_StringGetSize(text), TF_StringGetDataPointer(text));
    } else {
      printf("?");
    }
  }
  printf("\n");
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
  print(y);

  TF_DeleteTensor(x);
  TF_DeleteTensor(y);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
}
