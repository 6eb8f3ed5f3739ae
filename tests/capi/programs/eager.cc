#include <errno.h>

#include "support.h"
#include "tensorflow/c/eager/c_api_unified_experimental.h"
#include "tensorflow/c/eager/dlpack.h"

static int released;
static void count_release(void*, size_t, void*) { released++; }

CASE(values) {
  CODE(TF_SetStatusFromIOError(st, ENOENT, "file"));
  for (int type = 1; type <= TF_UINT64; type++) SHOW(TF_DataTypeSize((TF_DataType)type));
  alignas(64) static float memory[20] = {1, 2, 3, 4, 5};
  int64_t four = 4;
  TF_Tensor* copied = TF_NewTensor(TF_FLOAT, &four, 1, memory + 1, 16, count_release, nullptr);
  NEED(released == 1 && TF_TensorData(copied) != memory + 1);
  TF_Tensor* adopted = TF_NewTensor(TF_FLOAT, &four, 1, memory, 32, count_release, nullptr);
  NEED(TF_TensorData(adopted) == memory);
  SHOW(TF_TensorByteSize(adopted));
  SHOW(!TF_TensorMaybeMove(adopted));
  SHOW(TF_TensorMaybeMove(copied) == copied);
  TF_Tensor* cast = ints({}, {0});
  int64_t square[] = {2, 2};
  CODE(TF_TensorBitcastFrom(copied, TF_INT32, cast, square, 1, st));
  CODE(TF_TensorBitcastFrom(copied, TF_INT32, cast, square, 2, st));
  SHOW(!TF_TensorMaybeMove(copied));
  VALUE(copied);
  VALUE(cast);

  TFE_Context* context = new_context();
  Handle shared = wrap(adopted);
  memory[0] = 10;
  Handle negated = eager(context, "Neg", {shared});
  TF_Tensor* resolved = TFE_TensorHandleResolve(negated, st);
  ((float*)TF_TensorData(resolved))[1] = 7;
  VALUE(eager(context, "Neg", {negated}));
  NEED(released == 1);
  TFE_DeleteTensorHandle(shared);
  NEED(released == 2);

  TF_TString cell, other;
  TF_StringInit(&cell), TF_StringInit(&other);
  TF_TString_AssignView(&cell, "a view", 6);
  for (int round = 0; round < 3; round++) TF_TString_AppendN(&cell, ", and more", 10);
  TF_TString_Move(&other, &cell);
  SHOW(TF_StringGetType(&other));
  TEXT(TF_StringGetDataPointer(&other));
  TF_TString_Resize(&other, 3, '.');
  TEXT(TF_TString_Resize(&other, 5, '.'));
  TF_StringDealloc(&other);
  TF_DeleteTensor(nullptr), TF_DeleteBuffer(nullptr), TF_DeleteGraph(nullptr), TFE_DeleteOp(nullptr);
  TFE_DeleteTensorHandle(nullptr), TFE_DeleteContext(nullptr), TF_DeleteFunction(nullptr);
}

CASE(eager_ops) {
  TFE_Context* context = new_context(2);
  TF_DeviceList* devices = TFE_ContextListDevices(context, st);
  SHOW(TF_DeviceListCount(devices));
  TEXT(TF_DeviceListName(devices, 1, st));
  TEXT(TF_DeviceListType(devices, 1, st));
  SHOW(TF_DeviceListMemoryBytes(devices, 0, st));
  NEED(TF_DeviceListIncarnation(devices, 0, st) != TF_DeviceListIncarnation(devices, 1, st));
  CODE(TF_DeviceListName(devices, 2, st));
  TF_DeleteDeviceList(devices);

  Handle m = wrap(floats({2, 2}, {1, 2, 3, 4})), axis = wrap(ints({}, {1})), both[] = {m, m};
  SHOW(TFE_TensorHandleNumElements(m, st));
  CODE(SHOW(TFE_TensorHandleNumDims(nullptr, st)));
  CODE(TFE_TensorHandleDeviceName(nullptr, st));
  TFE_Op* op = new_op(context, "ConcatV2");
  TFE_OpAddInputList(op, both, 2, st), TFE_OpAddInput(op, axis, st);
  NEED(TFE_OpGetFlatInputCount(op, st) == 3 && TFE_OpGetFlatInput(op, 2, st) == axis && TFE_OpGetContext(op, st) == context);
  TEXT(TFE_OpGetName(op, st));
  VALUE(execute(op));
  VALUE(eager(context, "AddV2", {m, axis}));
  VALUE(eager(context, "AddV2", {m}));
  VALUE(eager(context, "Cast", {m}));
  VALUE(eager(context, "Transpose", {m, wrap(ints({2}, {1, 0}))}));
  VALUE(eager(context, "BroadcastTo", {axis, wrap(ints({1}, {3}))}));

  op = new_op(context, "MatMul", {m, m});
  TFE_OpSetAttrBool(op, "transpose_a", 1), TFE_OpSetAttrBool(op, "transpose_a", 0);
  VALUE(execute(op));
  op = new_op(context, "MatMul", {m, m});
  TFE_OpSetAttrInt(op, "transpose_a", 1);
  VALUE(execute(op));
  // An input gives its type first, and the second round finds the op ready.
  for (int round = 0; round < 2; round++) {
    op = new_op(context, "Fill", {wrap(tensor_of<int64_t>(TF_INT64, {1}, {2 + round})), axis});
    TFE_OpSetAttrType(op, "index_type", TF_INT32);
    VALUE(execute(op));
  }
  op = new_op(context, "LeakyRelu", {eager(context, "Neg", {m})});
  TFE_OpSetAttrFloat(op, "alpha", 0.5);
  VALUE(execute(op));
  op = new_op(context, "MaxPool", {wrap(floats({1, 2, 2, 1}, {1, 5, 3, 4}))});
  int64_t window[] = {1, 2, 2, 1};
  TFE_OpSetAttrIntList(op, "ksize", window, 4), TFE_OpSetAttrIntList(op, "strides", window, 4);
  TFE_OpSetAttrString(op, "padding", "VALID", 5);
  VALUE(execute(op));
  op = new_op(context, "Bucketize", {m});
  float boundaries[] = {1.5, 3.5};
  TFE_OpSetAttrFloatList(op, "boundaries", boundaries, 2);
  VALUE(execute(op));
  op = new_op(context, "Const");
  TFE_OpSetAttrTensor(op, "value", floats({2}, {8, 9}), st);
  VALUE(typed(op));
  op = new_op(context, "EnsureShape", {m});
  int64_t partial[] = {-1, 3};
  TFE_OpSetAttrShape(op, "shape", partial, 2, st);
  VALUE(execute(op));
  op = new_op(context, "Split", {axis, m});
  TFE_OpSetAttrInt(op, "num_split", 2);
  Handle parts[3];
  int count = 1;
  CODE(TFE_Execute(op, parts, &count, st));
  TFE_OpReset(op, "Split", nullptr, st);
  TFE_OpAddInput(op, axis, st), TFE_OpAddInput(op, m, st), TFE_OpSetAttrInt(op, "num_split", 2);
  count = 3;
  GOOD(TFE_Execute(op, parts, &count, st));
  SHOW(count);
  VALUE(parts[1]);
  CODE(TFE_OpReset(op, "Absent", nullptr, st));

  op = new_op(context, "Neg", {m});
  CODE(TFE_OpSetDevice(op, "CPU:1", st));
  TEXT(TFE_TensorHandleDeviceName(eager(context, "Neg", {m}, "/device:CPU:1"), st));
  VALUE(eager(context, "Neg", {m}, "/device:CPU:7"));
  TEXT(TFE_TensorHandleBackingDeviceName(TFE_TensorHandleCopyToDevice(m, context, CPU(1), st), st));
  CODE(TFE_TensorHandleCopyToDevice(m, context, CPU(5), st));
  TFE_DeleteTensorHandle(TFE_TensorHandleCopySharingTensor(m, st));
  NEED(((float*)TFE_TensorHandleDevicePointer(m, st))[3] == 4);
  TFE_TensorDebugInfo* info = TFE_TensorHandleTensorDebugInfo(m, st);
  SHOW(TFE_TensorDebugInfoOnDeviceNumDims(info) * 10 + TFE_TensorDebugInfoOnDeviceDim(info, 1));
  TFE_DeleteTensorDebugInfo(info);

  Handle variable = new_variable(context, "v");
  VALUE(typed(new_op(context, "ReadVariableOp", {variable})));
  GOOD(typed(new_op(context, "AssignVariableOp", {variable, wrap(floats({}, {3}))})));
  TFE_ContextClearCaches(context);
  VALUE(typed(new_op(context, "ReadVariableOp", {variable})));
  VALUE(eager(context, "Add", {wrap(text_tensor("longer than one cell can hold")), wrap(text_tensor("!"))}));
}

CASE(eager_functions) {
  TFE_Context* context = new_context(2);
  TF_Function *negate = unary_function("f", "Neg"), *square = unary_function("g", "Square");
  TF_Buffer* bytes = TF_NewBuffer();
  TF_FunctionToFunctionDef(square, bytes, st);
  GOOD(TFE_ContextAddFunctionDef(context, (const char*)bytes->data, bytes->length, st));
  GOOD(TFE_ContextAddFunction(context, negate, st));
  GOOD(TFE_ContextAddFunction(context, negate, st));
  CODE(TFE_ContextAddFunction(context, unary_function("f", "Abs"), st));
  CODE(TFE_ContextAddFunctionDef(context, "\377\377", 2, st));
  Handle x = wrap(floats({2}, {2, 3}));
  VALUE(eager(context, "g", {eager(context, "f", {x})}));

  TF_DataType type = TF_FLOAT;
  TFE_Op* op = new_op(context, "If", {wrap(ints({}, {0}))});
  TFE_OpAddInputList(op, &x, 1, st), TFE_OpSetAttrTypeList(op, "Tout", &type, 1);
  TFE_OpSetAttrFunctionName(op, "then_branch", "f", 1), TFE_OpSetAttrFunction(op, "else_branch", new_op(context, "g"));
  VALUE(execute(op));
  op = new_op(context, "Case", {wrap(ints({}, {0}))});
  const TFE_Op* branches[] = {new_op(context, "f"), new_op(context, "g")};
  TFE_OpAddInputList(op, &x, 1, st), TFE_OpSetAttrTypeList(op, "Tout", &type, 1);
  TFE_OpSetAttrFunctionList(op, "branches", branches, 2);
  VALUE(execute(op));
  for (int round = 0; round < 3; round++) {
    CODE(TFE_ContextRemoveFunction(context, "f", st));
    SHOW(TFE_ContextHasFunction(context, "f"));
  }

  // Each read of a packed handle takes the member on its own device.
  const char* places[] = {CPU(0), CPU(1)};
  Handle members[2];
  TF_Graph* graph = TF_NewGraph();
  TF_Output packed_input = placeholder(graph, "packed", TF_RESOURCE), reads[2];
  for (int index = 0; index < 2; index++) {
    members[index] = new_variable(context, index ? "b" : "a", places[index]);
    GOOD(typed(new_op(context, "AssignVariableOp", {members[index], wrap(floats({}, {1.0f + index}))}, places[index])));
    TF_OperationDescription* read = start(graph, "ReadVariableOp", index ? "b" : "a", {packed_input});
    TF_SetAttrType(read, "dtype", TF_FLOAT), TF_SetDevice(read, places[index]);
    reads[index] = finish(read);
  }
  TF_Output sum = node(graph, "AddV2", "sum", {reads[0], reads[1]});
  TF_Function* add = TF_GraphToFunction(graph, "add", 0, -1, nullptr, 1, &packed_input, 1, &sum, nullptr, nullptr, nullptr, st);
  GOOD(TFE_ContextAddFunction(context, add, st));
  int count = 2;
  Handle packed = TFE_CreatePackedTensorHandle(context, members, &count, st);
  TEXT(TFE_TensorHandleDeviceName(packed, st));
  VALUE(eager(context, "add", {packed}));
  VALUE(packed);
}

CASE(executors) {
  TFE_Context* context = new_context();
  SHOW(TFE_ExecutorIsAsync(TFE_ContextGetExecutorForThread(context)));
  SHOW(TFE_ExecutorIsAsync(TFE_ContextGetExecutorForThread(new_context(1, true))));
  TFE_Executor* executor = TFE_NewExecutor(true, true, 0);
  TFE_ContextSetExecutorForThread(context, executor);
  Handle wide = wrap(floats({1, 2}, {1, 2}));
  VALUE(eager(context, "Neg", {eager(context, "Square", {wide})}));
  Handle failed = eager(context, "MatMul", {wide, wide});
  NEED(failed);
  VALUE(failed);
  CODE(TFE_ExecutorWaitForAllPendingNodes(executor, st));
  VALUE(eager(context, "Neg", {wide}));
  TFE_ExecutorClearError(executor);
  VALUE(eager(context, "Neg", {wide}));
  NEED(eager(context, "MatMul", {wide, wide}));
  CODE(TFE_ContextAsyncWait(context, st));
  CODE(TFE_ContextAsyncWait(context, st));

  context = new_context();
  TFE_ContextAddFunction(context, unary_function("f", "Neg"), st);
  TFE_CancellationManager* manager = TFE_NewCancellationManager();
  for (int round = 0; round < 2; round++) {
    SHOW(TFE_CancellationManagerIsCancelled(manager));
    TFE_Op* op = new_op(context, "f", {wide});
    GOOD(TFE_OpSetCancellationManager(op, manager, st));
    VALUE(execute(op));
    TFE_CancellationManagerStartCancel(manager);
  }
  TFE_DeleteCancellationManager(manager);
}

static TF_AbstractTensor* apply(TF_ExecutionContext* context, const char* type, const char* name, List<TF_AbstractTensor*> inputs) {
  TF_AbstractOp* op = TF_NewAbstractOp(context);
  GOOD(TF_AbstractOpSetOpType(op, type, st));
  if (name) GOOD(TF_AbstractOpSetOpName(op, name, st));
  TF_OutputList* outputs = TF_NewOutputList();
  TF_OutputListSetNumOutputs(outputs, 1, st);
  TF_ExecuteOperation(op, inputs.size(), inputs.begin(), outputs, st);
  TF_AbstractTensor* result = TF_OutputListGet(outputs, 0);
  TF_DeleteOutputList(outputs), TF_DeleteAbstractOp(op);
  return result;
}

CASE(tracing) {
  CODE(TF_SetTracingImplementation("absent", st));
  CODE(TF_SetTracingImplementation("graphdef", st));
  TF_ExecutionContext* now = TF_NewEagerExecutionContext(TFE_NewContextOptions(), st);
  TF_ExecutionContext* trace = TF_CreateFunction("twice", st);
  TF_AbstractTensor* value = TF_CreateAbstractTensorFromEagerTensor(wrap(floats({2}, {2, 3})), st);
  int64_t dims[] = {-1};
  TF_AbstractTensor* x = TF_AddFunctionParameter(trace, TF_FLOAT, {1, dims}, st);
  TF_AbstractOp* op = TF_NewAbstractOp(trace);
  CODE(TF_AbstractOpSetOpName(op, "early", st));
  TF_AbstractOpSetOpType(op, "Placeholder", st), TF_AbstractOpSetOpName(op, "first", st);
  CODE(TF_AbstractOpSetOpName(op, "second", st));
  CODE(TF_AbstractOpSetAttrType(op, "dtype", TF_FLOAT, st));
  TF_DeleteAbstractOp(op);
  CODE(apply(trace, "Neg", "neg", {value}));
  CODE(TF_AddFunctionParameter(now, TF_FLOAT, {-1, nullptr}, st));
  TF_AbstractTensor* sum = apply(trace, "AddV2", "sum", {x, x});
  CODE(TF_AbstractTensorGetEagerTensor(sum, st));
  TF_OutputList* outputs = TF_NewOutputList();
  TF_OutputListPushBack(outputs, sum, st);
  NEED(TF_OutputListNumOutputs(outputs) == 1 && TF_OutputListGet(outputs, 0) == sum);
  TF_AbstractFunction* function = TF_FinalizeFunction(trace, outputs, st);
  TF_DeleteOutputList(outputs), TF_DeleteAbstractTensor(sum), TF_DeleteAbstractTensor(x);
  GOOD(TF_ExecutionContextRegisterFunction(now, function, st));
  NEED(TFE_ContextHasFunction(TF_ExecutionContextGetTFEContext(now, st), "twice"));
  TF_AbstractTensor* result = apply(now, "twice", nullptr, {apply(now, "Square", nullptr, {value})});
  VALUE(TF_AbstractTensorGetEagerTensor(result, st));
  TF_DeleteAbstractTensor(result), TF_DeleteAbstractFunction(function), TF_DeleteExecutionContext(now);
}

CASE(kernel_queries) {
  for (TF_DataType type : {TF_FLOAT, TF_STRING}) {
    TF_AttrBuilder* builder = TF_NewAttrBuilder("MatMul");
    TF_AttrBuilderSetType(builder, "T", type);
    CODE(TF_AttrBuilderCheckCanRunOnDevice(builder, "CPU", st));
    CODE(TF_AttrBuilderCheckCanRunOnDevice(builder, "ABSENT", st));
    TF_DeleteAttrBuilder(builder);
  }
  TF_AttrBuilder* builder = TF_NewAttrBuilder("IdentityN");
  TF_DataType types[] = {TF_FLOAT, TF_INT32};
  TF_AttrBuilderSetTypeList(builder, "T", types, 2);
  CODE(TF_AttrBuilderCheckCanRunOnDevice(builder, "CPU", st));
  CODE(TF_AttrBuilderCheckCanRunOnDevice(TF_NewAttrBuilder("Absent"), "CPU", st));
  TEXT(TF_GetNumberAttrForOpListInput("ConcatV2", 0, st));
  CODE(TF_GetNumberAttrForOpListInput("ConcatV2", 1, st));
  NEED(holds(TF_GetRegisteredKernelsForOp("MatMul", st), "CPU") && holds(TF_GetAllRegisteredKernels(st), "Conv2D"));
  NEED(holds(TF_GetAllOpList(), "transpose_a"));
  SHOW(TF_GetRegisteredKernelsForOp("Absent", st)->length);
  for (int enable = 0; enable < 2; enable++) {
    TF_Buffer* config = TF_CreateConfig(enable, 1, 3);
    for (size_t at = 0; at < config->length; at++) printf("%02x", ((const unsigned char*)config->data)[at]);
    printf("\n");
  }
  CODE(TF_LoadLibrary("/absent/library.so", st));
}

struct Managed {
  void* data;
  int32_t device_type, device_id, rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t offset;
  void* owner;
  void (*release)(Managed*);
};

CASE(dlpack) {
  released = 0;
  TFE_Context* context = new_context();
  alignas(64) static float memory[] = {1, 2, 3, 4, 5, 6};
  int64_t shape[] = {2, 3};
  Managed given = {memory, 1, 0, 2, 2, 32, 1, shape, nullptr, 0, nullptr, [](Managed*) { released++; }};
  Handle handle = tensorflow::TFE_HandleFromDLPack(&given, st, context);
  Handle negated = eager(context, "Neg", {handle});
  Managed* same = (Managed*)tensorflow::TFE_HandleToDLPack(handle, st);
  Managed* result = (Managed*)tensorflow::TFE_HandleToDLPack(negated, st);
  TFE_DeleteTensorHandle(handle), TFE_DeleteTensorHandle(negated);
  NEED(same->data == memory && released == 0 && ((float*)result->data)[5] == -6);
  SHOW(result->code * 100 + result->bits);
  same->release(same), result->release(result);
  NEED(released == 1);
  given.bits = 24;
  CODE(tensorflow::TFE_HandleFromDLPack(&given, st, context));
}
