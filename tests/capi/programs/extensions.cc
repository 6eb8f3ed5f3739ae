// Custom devices, plug-ins and clusters.
#include "support.h"

static TF_Session* load(TF_Graph*, const char*, const char*, TF_Buffer*);
static void answer(TF_Session*, TF_Graph*);
static void read_checkpoint(const char*);

#define CUSTOM "/job:localhost/replica:0/task:0/device:CUSTOM:0"
static int live_tensors;

// A tensor of the device holds a handle on the CPU.
static Handle on_device(TFE_Context* context, Handle inner, TF_Status* status) {
  TFE_CustomDeviceTensorHandleMethods methods;
  methods.num_dims = [](void* data, TF_Status* status) { return TFE_TensorHandleNumDims((Handle)data, status); };
  methods.dim = [](void* data, int axis, TF_Status* status) { return TFE_TensorHandleDim((Handle)data, axis, status); };
  methods.deallocator = [](void* data) { live_tensors--, TFE_DeleteTensorHandle((Handle)data); };
  live_tensors++;
  return TFE_NewCustomDeviceTensorHandle(context, CUSTOM, TFE_TensorHandleDataType(inner), inner, methods, status);
}

static void execute_logged(const TFE_Op* given, int* count, Handle* outputs, TF_Status* status, void*) {
  const char* name = TFE_OpGetName(given, status);
  printf("the device runs %s\n", name);
  if (!strcmp(name, "Abs")) return TF_SetStatus(status, TF_ABORTED, "refused");
  TFE_Context* context = TFE_OpGetContext(given, status);
  TFE_Op* op = TFE_NewOp(context, name, status);
  TFE_OpAddAttrs(op, TFE_OpGetAttrs(given)), TFE_OpSetDevice(op, CPU(0), status);
  for (int index = 0; index < TFE_OpGetFlatInputCount(given, status); index++) {
    Handle input = TFE_OpGetFlatInput(given, index, status);
    bool is_ours = !strcmp(TFE_TensorHandleDeviceName(input, status), CUSTOM);
    TFE_OpAddInput(op, is_ours ? (Handle)TFE_TensorHandleDevicePointer(input, status) : input, status);
  }
  TFE_Execute(op, outputs, count, status);
  TFE_DeleteOp(op);
  for (int index = 0; index < *count && TF_GetCode(status) == TF_OK; index++) outputs[index] = on_device(context, outputs[index], status);
}

CASE(custom_device) {
  TFE_Context* context = new_context();
  TFE_CustomDevice device;
  device.copy_tensor_to_device = [](TFE_Context* context, Handle tensor, TF_Status* status, void*) {
    return on_device(context, TFE_TensorHandleCopySharingTensor(tensor, status), status);
  };
  device.copy_tensor_from_device = [](TFE_Context*, Handle tensor, const char*, TF_Status* status, void*) {
    return TFE_TensorHandleCopySharingTensor((Handle)TFE_TensorHandleDevicePointer(tensor, status), status);
  };
  device.execute = execute_logged;
  device.delete_device = [](void* info) { ++*(int*)info; };
  device.pack = [](TFE_Context* context, Handle* handles, int count, TF_Status* status, void*) {
    return TFE_TensorHandleCopySharingTensor(handles[count - 1], status);
  };
  int deletions = 0, refused = 0;
  CODE(TFE_RegisterCustomDevice(context, device, "/device:CUSTOM:0", &refused, st));
  CODE(TFE_RegisterCustomDevice(context, device, CPU(0), &refused, st));
  GOOD(TFE_RegisterCustomDevice(context, device, CUSTOM, &deletions, st));
  SHOW(refused);
  NEED(TFE_IsCustomDevice(context, CUSTOM) && !TFE_IsCustomDevice(context, CPU(0)));
  Handle plain = wrap(floats({1, 2}, {2, 3})), there = TFE_TensorHandleCopyToDevice(plain, context, CUSTOM, st);
  TFE_Op* op = new_op(context, "MatMul", {there, plain});
  TFE_OpSetAttrBool(op, "transpose_a", 1);
  Handle product = execute(op);
  TEXT(TFE_TensorHandleDeviceName(product, st));
  SHOW(TFE_TensorHandleDim(product, 0, st));
  VALUE(TFE_TensorHandleCopyToDevice(product, context, CPU(0), st));
  VALUE(eager(context, "Neg", {product}, CPU(0)));
  VALUE(eager(context, "Abs", {product}));
  TFE_ContextAddFunction(context, unary_function("f", "Square"), st);
  Handle squared = eager(context, "f", {there}), members[] = {there, squared};
  int count = 2;
  Handle packed = TFE_CreatePackedTensorHandle(context, members, &count, st);
  VALUE(TFE_TensorHandleCopyToDevice(packed, context, CPU(0), st));
  Handle variable = new_variable(context, "v", CUSTOM);
  GOOD(typed(new_op(context, "AssignVariableOp", {variable, wrap(floats({}, {4}))})));
  Handle read = typed(new_op(context, "ReadVariableOp", {variable}));
  VALUE(TFE_TensorHandleCopyToDevice(read, context, CPU(0), st));
  for (Handle handle : {there, product, squared, packed, variable, read}) TFE_DeleteTensorHandle(handle);
  NEED(live_tensors == 0 && deletions == 0);
  TFE_DeleteContext(context);
  NEED(deletions == 1);
}

// Arguments: a SavedModel, and the plug-in whose scheme "mirror" shows the local files.
CASE(filesystem_plugin) {
  CODE(TF_RegisterFilesystemPlugin("/absent.so", st));
  GOOD(TF_RegisterFilesystemPlugin(arguments[1], st));
  char folder[4096], file[4200];
  snprintf(folder, sizeof folder, "mirror://%s", arguments[0]);
  TF_Graph* graph = TF_NewGraph();
  answer(load(graph, folder, "serve", nullptr), graph);
  read_checkpoint(folder);
  TFE_Context* context = new_context();
  snprintf(file, sizeof file, "%s/notes/today.txt", folder);
  VALUE(eager(context, "ReadFile", {wrap(text_tensor("mirror:///absent"))}));
  GOOD(eager(context, "WriteFile", {wrap(text_tensor(file)), wrap(text_tensor("written"))}));
  VALUE(eager(context, "ReadFile", {wrap(text_tensor(file + strlen("mirror://")))}));
  snprintf(file, sizeof file, "%s/notes/*.txt", folder);
  VALUE(eager(context, "Size", {eager(context, "MatchingFiles", {wrap(text_tensor(file))})}));
}

// The second argument is the plug-in that turns Sin into Cos.
CASE(optimizer_plugin) {
  TF_Library* library = TF_LoadPluggableDeviceLibrary(arguments[1], st);
  NEED(library);
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x"), w = constant(graph, "w", floats({2}, {1, 2}));
  TF_Output y = node(graph, "Neg", "result", {node(graph, "Sub", "sum", {node(graph, "Sin", "wave", {x}), w})});
  VALUE(run(new_session(graph), y, {x}, {floats({2}, {0, 0})}));
  TF_DeletePluggableDeviceLibraryHandle(library);
}

// The arguments after the plug-in are files with ServerDefs.
static TF_Buffer server_def(int number) {
  static char bytes[4][4096];
  FILE* file = fopen(arguments[2 + number], "rb");
  size_t length = fread(bytes[number], 1, sizeof bytes[number], file);
  fclose(file);
  return {bytes[number], length, nullptr};
}

static TF_Server* start_server(int number) {
  TF_Server* server = TF_NewServer(server_def(number).data, server_def(number).length, st);
  NEED(server && !strncmp(TF_ServerTarget(server), "grpc://", 7));
  GOOD(TF_ServerStart(server, st));
  return server;
}

#define TASK(n) "/job:worker/replica:0/task:" #n

// The definitions: this task and task 1, and then this task and task 2 in a larger cluster.
CASE(cluster) {
  TFE_Context* context = new_context();
  CODE(TF_NewServer("\377", 1, st));
  CODE(TFE_ContextSetServerDef(context, 0, "\377", 1, st));
  CODE(TFE_InsertConfigKeyValue(context, "key", "value", st));
  CODE(TFE_GetConfigKeyValue(context, "key", 1, TF_NewBuffer(), st));
  CODE(TFE_DeleteConfigKeyValue(context, "key", st));
  CODE(TFE_WaitAtBarrier(context, "barrier", 1, st));
  CODE(TFE_ReportErrorToCluster(context, TF_ABORTED, "why", st));
  start_server(1);
  GOOD(TFE_ContextSetServerDef(context, 0, server_def(0).data, server_def(0).length, st));
  SHOW(TF_DeviceListCount(TFE_ContextListDevices(context, st)));
  SHOW(TFE_ContextCheckAlive(context, TASK(1), st));
  Handle x = wrap(floats({2}, {2, 3})), remote = eager(context, "Square", {x}, TASK(1) "/device:CPU:0");
  TEXT(TFE_TensorHandleDeviceName(remote, st));
  VALUE(remote);
  VALUE(eager(context, "Square", {x}, TASK(2) "/device:CPU:0"));
  Handle variable = new_variable(context, "v", TASK(1) "/device:CPU:0");
  GOOD(typed(new_op(context, "AssignVariableOp", {variable, wrap(floats({}, {4}))})));
  start_server(3);
  GOOD(TFE_ContextUpdateServerDef(context, 0, server_def(2).data, server_def(2).length, st));
  VALUE(eager(context, "Neg", {typed(new_op(context, "ReadVariableOp", {variable}))}, TASK(2) "/device:CPU:0"));
}

// The definition has one task, which leads the coordination service.
CASE(coordination) {
  TFE_Context* context = new_context();
  GOOD(TFE_ContextSetServerDef(context, 0, server_def(0).data, server_def(0).length, st));
  TF_Buffer* value = TF_NewBuffer();
  CODE(TFE_InsertConfigKeyValue(context, "folder/key", "value", st));
  CODE(TFE_InsertConfigKeyValue(context, "folder/key", "again", st));
  CODE(TFE_GetConfigKeyValue(context, "folder/key", 0, value, st));
  SHOW(holds(value, "value"));
  CODE(TFE_DeleteConfigKeyValue(context, "folder", st));
  CODE(TFE_GetConfigKeyValue(context, "folder/key", 100, TF_NewBuffer(), st));
  CODE(TFE_WaitAtBarrier(context, "barrier", 5000, st));
  CODE(TFE_ReportErrorToCluster(context, TF_ABORTED, "why", st));
}
