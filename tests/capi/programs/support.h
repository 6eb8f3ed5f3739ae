// Each case prints what it observes, and the tests compare what the two libraries print.
// NEED ends the program, for what must hold on both.
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <initializer_list>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/eager/c_api.h"
#include "tensorflow/c/eager/c_api_experimental.h"

template <class Item> using List = std::initializer_list<Item>;
using Handle = TFE_TensorHandle*;

inline thread_local TF_Status* st = TF_NewStatus();
inline char** arguments;

#define CPU(n) "/job:localhost/replica:0/task:0/device:CPU:" #n
#define NEED(condition) \
  ((condition) ? 0 : (fprintf(stderr, "%s:%d: %s [%s]\n", __FILE__, __LINE__, #condition, TF_Message(st)), exit(1), 0))
#define GOOD(call) ((void)(call), NEED(TF_GetCode(st) == TF_OK))
#define CODE(call) ((void)(call), printf("%s: code %d\n", #call, TF_GetCode(st)), TF_SetStatus(st, TF_OK, ""))
#define SHOW(number) printf("%s: %g\n", #number, (double)(number))
#define TEXT(text) printf("%s: '%s'\n", #text, text)
#define VALUE(tensor) print(#tensor, tensor)

struct Case {
  static inline Case* last;
  const char* name;
  void (*body)();
  Case* before;
  Case(const char* name, void (*body)()) : name(name), body(body), before(last) { last = this; }
};
#define CASE(name) static void name(); static Case case_##name(#name, name); static void name()

template <class Item> TF_Tensor* tensor_of(TF_DataType type, List<int64_t> dims, List<Item> items) {
  TF_Tensor* tensor = TF_AllocateTensor(type, dims.begin(), dims.size(), items.size() * sizeof(Item));
  memcpy(TF_TensorData(tensor), items.begin(), items.size() * sizeof(Item));
  return tensor;
}
inline TF_Tensor* floats(List<int64_t> dims, List<float> items) { return tensor_of(TF_FLOAT, dims, items); }
inline TF_Tensor* ints(List<int64_t> dims, List<int> items) { return tensor_of(TF_INT32, dims, items); }

inline TF_Tensor* text_tensor(const char* text) {
  TF_Tensor* tensor = TF_AllocateTensor(TF_STRING, nullptr, 0, sizeof(TF_TString));
  TF_TString_Init((TF_TString*)TF_TensorData(tensor));
  TF_TString_Copy((TF_TString*)TF_TensorData(tensor), text, strlen(text));
  return tensor;
}

// Prints a tensor and deletes it.
inline void print(const char* label, TF_Tensor* tensor) {
  if (!tensor) {
    printf("%s: null, code %d\n", label, TF_GetCode(st));
    fprintf(stderr, "%s: %s\n", label, TF_Message(st));
    return TF_SetStatus(st, TF_OK, "");
  }
  TF_DataType type = TF_TensorType(tensor);
  flockfile(stdout);
  printf("%s: type %d [", label, type);
  for (int axis = 0; axis < TF_NumDims(tensor); axis++) printf(" %ld", TF_Dim(tensor, axis));
  printf(" ]");
  void* data = TF_TensorData(tensor);
  for (int index = 0; index < TF_TensorElementCount(tensor); index++) {
    TF_TString* cell = (TF_TString*)data + index;
    if (type == TF_FLOAT) printf(" %.4g", ((float*)data)[index]);
    if (type == TF_INT32) printf(" %d", ((int*)data)[index]);
    if (type == TF_STRING) printf(" '%.*s'", (int)TF_TString_GetSize(cell), TF_TString_GetDataPointer(cell));
  }
  printf("\n");
  funlockfile(stdout);
  TF_DeleteTensor(tensor);
}
inline void print(const char* label, Handle handle) { print(label, handle ? TFE_TensorHandleResolve(handle, st) : nullptr); }

inline bool holds(TF_Buffer* buffer, const char* text) { return memmem(buffer->data, buffer->length, text, strlen(text)); }

inline Handle wrap(TF_Tensor* tensor) {
  Handle handle = TFE_NewTensorHandle(tensor, st);
  TF_DeleteTensor(tensor);
  return handle;
}

inline TFE_Context* new_context(int cpus = 1, bool is_async = false) {
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TF_Buffer* config = TF_CreateConfig(0, 0, cpus);
  GOOD(TFE_ContextOptionsSetConfig(options, config->data, config->length, st));
  TFE_ContextOptionsSetAsync(options, is_async);
  TFE_Context* context = TFE_NewContext(options, st);
  TF_DeleteBuffer(config);
  TFE_DeleteContextOptions(options);
  return context;
}

inline TFE_Op* new_op(TFE_Context* context, const char* name, List<Handle> inputs = {}, const char* device = nullptr) {
  TFE_Op* op = TFE_NewOp(context, name, st);
  NEED(op);
  if (device) GOOD(TFE_OpSetDevice(op, device, st));
  for (Handle input : inputs) GOOD(TFE_OpAddInput(op, input, st));
  return op;
}

// Runs an op with one result at most, and deletes it.
inline Handle execute(TFE_Op* op) {
  Handle result = nullptr;
  int count = strcmp(TFE_OpGetName(op, st), "AssignVariableOp") != 0;
  TFE_Execute(op, &result, &count, st);
  TFE_DeleteOp(op);
  return TF_GetCode(st) == TF_OK ? result : nullptr;
}

inline Handle eager(TFE_Context* context, const char* name, List<Handle> inputs, const char* device = nullptr) {
  return execute(new_op(context, name, inputs, device));
}

inline Handle typed(TFE_Op* op) {
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  return execute(op);
}

inline Handle new_variable(TFE_Context* context, const char* name, const char* device = nullptr) {
  TFE_Op* op = new_op(context, "VarHandleOp", {}, device);
  TFE_OpSetAttrShape(op, "shape", nullptr, 0, st);
  TFE_OpSetAttrString(op, "shared_name", name, strlen(name));
  return typed(op);
}

inline TF_OperationDescription* start(TF_Graph* graph, const char* type, const char* name, List<TF_Output> inputs = {}) {
  TF_OperationDescription* description = TF_NewOperation(graph, type, name);
  for (TF_Output input : inputs) TF_AddInput(description, input);
  return description;
}
inline TF_Output finish(TF_OperationDescription* description) { return {TF_FinishOperation(description, st), 0}; }

inline TF_Output node(TF_Graph* graph, const char* type, const char* name, List<TF_Output> inputs) {
  return finish(start(graph, type, name, inputs));
}

inline TF_Output placeholder(TF_Graph* graph, const char* name, TF_DataType type = TF_FLOAT) {
  TF_OperationDescription* description = start(graph, "Placeholder", name);
  TF_SetAttrType(description, "dtype", type);
  return finish(description);
}

inline TF_Output constant(TF_Graph* graph, const char* name, TF_Tensor* value) {
  TF_OperationDescription* description = start(graph, "Const", name);
  TF_SetAttrType(description, "dtype", TF_TensorType(value));
  GOOD(TF_SetAttrTensor(description, "value", value, st));
  TF_DeleteTensor(value);
  return finish(description);
}

inline TF_Session* new_session(TF_Graph* graph) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session = TF_NewSession(graph, options, st);
  TF_DeleteSessionOptions(options);
  return session;
}

// Fetches one output, and deletes the values that are fed.
inline TF_Tensor* run(TF_Session* session, TF_Output fetch, List<TF_Output> feeds = {}, List<TF_Tensor*> values = {}) {
  TF_Tensor* result = nullptr;
  TF_SessionRun(session, nullptr, feeds.begin(), values.begin(), feeds.size(), &fetch, &result, 1, nullptr, 0, nullptr, st);
  for (TF_Tensor* value : values) TF_DeleteTensor(value);
  return result;
}

// The function `name(x) = op(x)`.
inline TF_Function* unary_function(const char* name, const char* op) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "My/X"), y = node(graph, op, "y", {x});
  TF_Function* function = TF_GraphToFunction(graph, name, 0, -1, nullptr, 1, &x, 1, &y, nullptr, nullptr, "Why", st);
  TF_DeleteGraph(graph);
  return function;
}
