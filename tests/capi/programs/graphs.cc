#include "support.h"

static void print_shape(TF_Graph* graph, TF_Output output) {
  int64_t dims[8];
  int rank = TF_GraphGetTensorNumDims(graph, output, st);
  GOOD(TF_GraphGetTensorShape(graph, output, dims, rank, st));
  printf("%s has rank %d:", TF_OperationName(output.oper), rank);
  for (int axis = 0; axis < rank; axis++) printf(" %ld", dims[axis]);
  printf("\n");
}

CASE(graph_edges) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x"), w = constant(graph, "w", floats({2}, {1, 2})), list[] = {x, w, x};
  TF_OperationDescription* description = start(graph, "AddN", "sum");
  TF_AddInputList(description, list, 3), TF_AddControlInput(description, w.oper), TF_SetDevice(description, "/device:CPU:0");
  TF_Output sum = finish(description);
  print_shape(graph, x), print_shape(graph, sum);
  int64_t dims[] = {3, 3};
  CODE(TF_GraphSetTensorShape(graph, w, dims, 1, st));
  CODE(TF_GraphGetTensorShape(graph, w, dims, 2, st));
  TEXT(TF_OperationDevice(sum.oper));
  SHOW(TF_OperationNumInputs(sum.oper) * 10 + TF_OperationNumOutputs(sum.oper));
  SHOW(TF_OperationInputListLength(sum.oper, "inputs", st) * 10 + TF_OperationOutputListLength(sum.oper, "sum", st));
  CODE(TF_OperationInputListLength(sum.oper, "absent", st));
  SHOW(TF_OperationInputType({sum.oper, 1}));
  TEXT(TF_OperationName(TF_OperationInput({sum.oper, 1}).oper));
  TF_Input consumers[2];
  TF_Operation* controls[1];
  NEED(TF_OperationOutputNumConsumers(x) == 2 && TF_OperationOutputConsumers(x, consumers, 2) == 2);
  SHOW(consumers[0].index + consumers[1].index);
  NEED(TF_OperationNumControlInputs(sum.oper) == 1 && TF_OperationGetControlInputs(sum.oper, controls, 1) == 1 && *controls == w.oper);
  NEED(TF_OperationNumControlOutputs(w.oper) == 1 && TF_OperationGetControlOutputs(w.oper, controls, 1) == 1 && *controls == sum.oper);

  CODE(node(graph, "Absent", "a", {}));
  CODE(node(graph, "AddV2", "a", {x, constant(graph, "i", ints({}, {1}))}));
  CODE(node(graph, "Cast", "a", {x}));
  CODE(node(graph, "AddV2", "a", {x}));
  CODE(node(graph, "MatMul", "a", {w, w}));
  CODE(node(graph, "Neg", "x", {w}));
  NEED(!TF_GraphOperationByName(graph, "a"));

  TF_Output negated = node(graph, "Neg", "negated", {x});
  GOOD(TF_UpdateEdge(graph, w, {negated.oper, 0}, st));
  VALUE(run(new_session(graph), negated));
  TF_Tensor* folded = nullptr;
  SHOW(TF_TryEvaluateConstant(graph, sum, &folded, st));
  NEED(TF_TryEvaluateConstant(graph, node(graph, "Square", "square", {w}), &folded, st));
  VALUE(folded);
  TF_Buffer *buffer = TF_NewBuffer(), *versions = TF_NewBuffer();
  GOOD(TF_GraphGetOpDef(graph, "MatMul", buffer, st));
  NEED(holds(buffer, "transpose_b"));
  CODE(TF_GraphToGraphDef(graph, buffer, st));
  CODE(TF_GraphGetOpDef(graph, "Absent", versions, st));
  GOOD(TF_GraphVersions(graph, versions, st));
  NEED(versions->length);
}

CASE(graph_attributes) {
  TF_Graph* graph = TF_NewGraph();
  TF_OperationDescription* description = start(graph, "Placeholder", "x");
  int64_t numbers[] = {-1, 3, 5};
  float reals[] = {0.5, 1.5};
  unsigned char flags[] = {1, 0};
  TF_DataType types[] = {TF_INT32, TF_STRING};
  const void *texts[] = {"ab", "c\0d"}, *protos[] = {"\x12\x02\x08\x07"};
  size_t lengths[] = {2, 3}, proto_lengths[] = {4};
  const int64_t* shapes[] = {numbers, numbers + 2};
  int ranks[] = {2, 1};
  TF_Tensor* tensors[] = {floats({2}, {1, 2}), text_tensor("text")};
  TF_SetAttrType(description, "dtype", TF_FLOAT), TF_SetAttrShape(description, "shape", numbers, 2);
  TF_SetAttrString(description, "_s", "hello", 5), TF_SetAttrStringList(description, "_ss", texts, lengths, 2);
  TF_SetAttrInt(description, "_i", 1), TF_SetAttrInt(description, "_i", 1), TF_SetAttrIntList(description, "_is", numbers, 3);
  TF_SetAttrFloat(description, "_f", 2.5), TF_SetAttrFloatList(description, "_fs", reals, 2);
  TF_SetAttrBool(description, "_b", 1), TF_SetAttrBoolList(description, "_bs", flags, 2);
  TF_SetAttrTypeList(description, "_types", types, 2), TF_SetAttrShapeList(description, "_shapes", shapes, ranks, 2);
  TF_SetAttrShape(description, "_any", nullptr, -1), TF_SetAttrFuncName(description, "_func", "f", 1);
  GOOD(TF_SetAttrTensor(description, "_t", tensors[0], st));
  GOOD(TF_SetAttrTensorList(description, "_ts", tensors, 2, st));
  GOOD(TF_SetAttrTensorShapeProto(description, "_p", protos[0], 4, st));
  GOOD(TF_SetAttrTensorShapeProtoList(description, "_ps", protos, proto_lengths, 1, st));
  GOOD(TF_SetAttrValueProto(description, "_v", "\x18\x09", 2, st));
  CODE(TF_SetAttrValueProto(description, "_bad", "\377", 1, st));
  TF_Operation* x = finish(description).oper;
  NEED(x);
  for (const char* name : {"dtype", "shape", "_s", "_ss", "_i", "_is", "_f", "_fs", "_b", "_bs", "_types", "_shapes", "_any", "_func", "_t", "_ts", "_p", "_ps"}) {
    TF_AttrMetadata found = TF_OperationGetAttrMetadata(x, name, st);
    printf("%s: %d %ld %d %ld\n", name, found.is_list, found.list_size, found.type, found.total_size);
  }

  char storage[16] = {0};
  void* places[2];
  int64_t got[3] = {0}, *dims[2];
  TF_OperationGetAttrString(x, "_s", storage, 3, st), TEXT(storage);
  CODE(TF_OperationGetAttrStringList(x, "_ss", places, lengths, 2, storage, 4, st));
  GOOD(TF_OperationGetAttrStringList(x, "_ss", places, lengths, 2, storage, 5, st));
  NEED(lengths[1] == 3 && !memcmp(places[1], "c\0d", 3));
  TF_OperationGetAttrInt(x, "_v", got, st), SHOW(got[0]);
  CODE(TF_OperationGetAttrInt(x, "absent", got, st));
  CODE(TF_OperationGetAttrInt(x, "_f", got, st));
  CODE(TF_OperationGetAttrIntList(x, "absent", got, 1, st));
  CODE(TF_OperationGetAttrMetadata(x, "absent", st));
  TF_OperationGetAttrIntList(x, "_is", got, 2, st), SHOW(got[1] * 10 + got[2]);
  TF_OperationGetAttrFloat(x, "_f", reals, st), SHOW(reals[0]);
  TF_OperationGetAttrFloatList(x, "_fs", reals, 1, st), SHOW(reals[0]);
  TF_OperationGetAttrBool(x, "_b", flags + 1, st), SHOW(flags[1]);
  TF_OperationGetAttrBoolList(x, "_bs", flags, 2, st), SHOW(flags[1]);
  TF_OperationGetAttrType(x, "dtype", types + 1, st), SHOW(types[1]);
  TF_OperationGetAttrTypeList(x, "_types", types, 2, st), SHOW(types[1]);
  TF_OperationGetAttrShape(x, "_p", got, 1, st), SHOW(got[0]);
  CODE(TF_OperationGetAttrShapeList(x, "_shapes", dims, ranks, 2, got, 2, st));
  TF_OperationGetAttrShapeList(x, "_shapes", dims, ranks, 2, got, 3, st), SHOW(dims[0][0] * 100 + dims[1][0] * 10 + ranks[0]);
  TF_Buffer *shape = TF_NewBuffer(), *value = TF_NewBuffer(), *listed;
  TF_OperationGetAttrTensorShapeProto(x, "_p", shape, st), TF_OperationGetAttrTensorShapeProtoList(x, "_ps", &listed, 1, st);
  TF_OperationGetAttrValueProto(x, "_s", value, st);
  NEED(holds(shape, "\x12\x02\x08\x07") && holds(listed, "\x12\x02\x08\x07") && holds(value, "hello"));
  TF_OperationGetAttrTensor(x, "_t", tensors, st), VALUE(tensors[0]);
  TF_OperationGetAttrTensorList(x, "_ts", tensors, 2, st), VALUE(tensors[1]);
}

CASE(graph_import) {
  TF_Graph *source = TF_NewGraph(), *graph = TF_NewGraph();
  TF_Output x = placeholder(source, "x"), two = constant(source, "two", floats({}, {2}));
  TF_OperationDescription* description = start(source, "Mul", "y", {x, two});
  TF_AddControlInput(description, node(source, "NoOp", "before", {}).oper);
  finish(description);
  TF_Buffer* bytes = TF_NewBuffer();
  GOOD(TF_GraphToGraphDef(source, bytes, st));
  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  GOOD(TF_GraphImportGraphDef(graph, bytes, options, st));
  CODE(TF_GraphImportGraphDef(graph, bytes, options, st));
  TF_ImportGraphDefOptionsSetUniquifyNames(options, 1);
  GOOD(TF_GraphImportGraphDef(graph, bytes, options, st));
  NEED(TF_GraphOperationByName(graph, "y_1"));

  TF_Output five = constant(graph, "five", floats({}, {5})), returned[2], *outputs;
  TF_ImportGraphDefOptionsSetPrefix(options, "y"), TF_ImportGraphDefOptionsSetUniquifyPrefix(options, 1);
  TF_ImportGraphDefOptionsSetDefaultDevice(options, "/device:CPU:0");
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, five), TF_ImportGraphDefOptionsAddInputMapping(options, "absent", 3, five);
  TF_ImportGraphDefOptionsRemapControlDependency(options, "before", five.oper);
  TF_ImportGraphDefOptionsAddControlDependency(options, TF_GraphOperationByName(graph, "two"));
  TF_ImportGraphDefOptionsAddReturnOutput(options, "y", 0), TF_ImportGraphDefOptionsAddReturnOutput(options, "x", 0);
  CODE(TF_GraphImportGraphDefWithReturnOutputs(graph, bytes, options, returned, 1, st));
  GOOD(TF_GraphImportGraphDefWithReturnOutputs(graph, bytes, options, returned, 2, st));
  TEXT(TF_OperationName(returned[0].oper)), TEXT(TF_OperationName(returned[1].oper)), TEXT(TF_OperationDevice(returned[0].oper));
  TF_ImportGraphDefOptionsAddReturnOperation(options, "two");
  SHOW(TF_ImportGraphDefOptionsNumReturnOutputs(options) * 10 + TF_ImportGraphDefOptionsNumReturnOperations(options));
  TF_ImportGraphDefResults* results = TF_GraphImportGraphDefWithResults(graph, bytes, options, st);
  int count, *indexes;
  TF_Operation** operations;
  const char** names;
  TF_ImportGraphDefResultsReturnOperations(results, &count, &operations), TEXT(TF_OperationName(*operations));
  SHOW(TF_OperationNumControlInputs(*operations));
  TF_ImportGraphDefResultsMissingUnusedInputMappings(results, &count, &names, &indexes), SHOW(count * 10 + *indexes), TEXT(*names);
  TF_ImportGraphDefResultsReturnOutputs(results, &count, &outputs);
  VALUE(run(new_session(graph), *outputs));
  TF_DeleteImportGraphDefResults(results);
  TF_ImportGraphDefOptionsAddReturnOperation(options, "absent");
  CODE(TF_GraphImportGraphDefWithResults(graph, bytes, options, st));
}

CASE(graph_functions) {
  TF_Function *negate = unary_function("f", "Neg"), *found[4];
  TF_Buffer *bytes = TF_NewBuffer(), *value = TF_NewBuffer(), *graph_def = TF_NewBuffer();
  GOOD(TF_FunctionSetAttrValueProto(negate, "_note", "\x12\x02hi", 4, st));
  GOOD(TF_FunctionToFunctionDef(negate, bytes, st));
  SHOW(holds(bytes, "my_x")), SHOW(holds(bytes, ":y:0")), SHOW(holds(bytes, "Why"));
  TF_Function* copy = TF_FunctionImportFunctionDef(bytes->data, bytes->length, st);
  TEXT(TF_FunctionName(copy));
  CODE(TF_FunctionGetAttrValueProto(copy, "absent", value, st));
  GOOD(TF_FunctionGetAttrValueProto(copy, "_note", value, st));
  NEED(holds(value, "hi"));
  CODE(TF_FunctionImportFunctionDef("\377\377", 2, st));

  TF_Graph *graph = TF_NewGraph(), *again = TF_NewGraph();
  CODE(TF_GraphCopyFunction(graph, copy, nullptr, st));
  CODE(TF_GraphCopyFunction(graph, negate, unary_function("f_gradient", "Abs"), st));
  CODE(TF_GraphCopyFunction(graph, unary_function("f", "Abs"), nullptr, st));
  CODE(TF_GraphCopyFunction(graph, unary_function("Neg", "Abs"), nullptr, st));
  CODE(TF_GraphCopyFunction(graph, nullptr, nullptr, st));
  SHOW(TF_GraphNumFunctions(graph));
  SHOW(TF_GraphGetFunctions(graph, found, 4, st));
  CODE(TF_GraphCopyFunction(graph, negate, unary_function("other_gradient", "Abs"), st));
  TF_Output x = placeholder(graph, "x"), y = node(graph, "f", "y", {x}), z = node(graph, "Mul", "z", {x, y}), twice[] = {x, x};
  TEXT(TF_OperationOpType(y.oper));
  VALUE(run(new_session(graph), z, {x}, {floats({2}, {2, 3})}));
  GOOD(TF_GraphToGraphDef(graph, graph_def, st));
  GOOD(TF_GraphImportGraphDef(again, graph_def, TF_NewImportGraphDefOptions(), st));
  TEXT(TF_OperationOpType(TF_GraphOperationByName(again, "y")));

  CODE(TF_GraphToFunction(graph, "g", 0, -1, nullptr, 2, twice, 1, &z, nullptr, nullptr, nullptr, st));
  CODE(TF_GraphToFunction(graph, "g", 0, 1, &z.oper, 1, &x, 1, &z, nullptr, nullptr, nullptr, st));
  TF_Output beyond = {z.oper, 3}, ends[] = {x, y};
  CODE(TF_GraphToFunction(graph, "g", 0, -1, nullptr, 1, &x, 1, &beyond, nullptr, nullptr, nullptr, st));
  const char* name = "product";
  TF_Function* hashed = TF_GraphToFunction(graph, "g", 1, 1, &z.oper, 2, ends, 1, &z, &name, nullptr, nullptr, st);
  NEED(hashed && !strncmp(TF_FunctionName(hashed), "g_", 2));
}

CASE(loops_and_gradients) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x"), initial[] = {placeholder(graph, "start", TF_INT32), x, placeholder(graph, "end", TF_INT32)}, results[3];
  TF_WhileParams unfinished = TF_NewWhile(graph, initial, 2, st), abandoned = TF_NewWhile(graph, initial, 2, st);
  CODE(TF_FinishWhile(&unfinished, st, results));
  TF_AbortWhile(&abandoned);
  CODE(TF_NewWhile(graph, initial, 0, st));
  TF_WhileParams loop = TF_NewWhile(graph, initial, 3, st);
  loop.name = "loop";
  loop.cond_output = node(loop.cond_graph, "Less", "less", {loop.cond_inputs[0], loop.cond_inputs[2]});
  loop.body_outputs[0] = node(loop.body_graph, "Add", "next", {loop.body_inputs[0], constant(loop.body_graph, "step", ints({}, {3}))});
  loop.body_outputs[1] = node(loop.body_graph, "Add", "twice", {loop.body_inputs[1], loop.body_inputs[1]});
  loop.body_outputs[2] = loop.body_inputs[2];
  GOOD(TF_FinishWhile(&loop, st, results));
  // TensorFlow's own optimizer breaks such a loop.
  TF_SessionOptions* unoptimized = TF_NewSessionOptions();
  TF_SetConfig(unoptimized, "\x52\x05\x52\x03\x98\x01\x01", 7, st);
  VALUE(run(TF_NewSession(graph, unoptimized, st), results[1], {initial[0], x, initial[2]}, {ints({}, {1}), floats({2}, {1, 3}), ints({}, {8})}));

  TF_Output y = node(graph, "Square", "y", {x}), seed = constant(graph, "seed", floats({2}, {10, 100})), slope;
  GOOD(TF_AddGradients(graph, &y, 1, &x, 1, nullptr, st, &slope));
  NEED(!strncmp(TF_OperationName(slope.oper), "gradients/", 10));
  VALUE(run(new_session(graph), slope, {x}, {floats({2}, {1, 3})}));
  CODE(TF_AddGradientsWithPrefix(graph, "gradients", &y, 1, &x, 1, nullptr, st, &slope));
  CODE(TF_AddGradients(graph, &y, 1, &seed, 1, nullptr, st, &slope));
  GOOD(TF_AddGradientsWithPrefix(graph, "mine", &y, 1, &x, 1, &seed, st, &slope));
  NEED(!strncmp(TF_OperationName(slope.oper), "mine/", 5));
  VALUE(run(new_session(graph), slope, {x}, {floats({2}, {1, 3})}));
}

CASE(sessions) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output a = placeholder(graph, "a"), b = placeholder(graph, "b"), square = node(graph, "Square", "square", {a});
  TF_Output sum = node(graph, "AddV2", "sum", {square, b}), feeds[] = {a, b}, fetches[] = {square, sum}, repeated[] = {square, square};
  TF_SessionOptions* options = TF_NewSessionOptions();
  CODE(TF_SetConfig(options, "\377", 1, st));
  TF_Buffer* config = TF_CreateConfig(0, 0, 2);
  TF_SetConfig(options, config->data, config->length, st), TF_SetTarget(options, ""), TF_EnableXLACompilation(options, 0);
  TF_Session* session = TF_NewSession(graph, options, st);
  TEXT(TF_DeviceListName(TF_SessionListDevices(session, st), 1, st));
  VALUE(run(session, sum, {square, b}, {floats({}, {1}), floats({2}, {2, 3})}));
  VALUE(run(session, square, {a}, {ints({}, {1})}));
  VALUE(run(session, square, {a, a}, {floats({}, {1}), floats({}, {2})}));
  VALUE(run(session, a, {a}, {floats({}, {1})}));
  VALUE(run(session, sum, {a}, {floats({}, {1})}));
  CODE(TF_SessionRun(session, nullptr, nullptr, nullptr, 0, nullptr, nullptr, 0, nullptr, 0, nullptr, st));
  TF_Tensor *three = floats({}, {3}), *results[2];
  GOOD(TF_SessionRun(session, nullptr, &a, &three, 1, repeated, results, 2, nullptr, 0, TF_NewBuffer(), st));
  VALUE(results[0]), VALUE(results[1]);

  const char* handle;
  GOOD(TF_SessionPRunSetup(session, feeds, 2, fetches, 2, nullptr, 0, &handle, st));
  GOOD(TF_SessionPRun(session, handle, &a, &three, 1, &square, results, 1, nullptr, 0, st));
  GOOD(TF_SessionPRun(session, handle, &b, &three, 1, &sum, results + 1, 1, nullptr, 0, st));
  VALUE(results[0]), VALUE(results[1]);
  CODE(TF_SessionPRun(session, handle, nullptr, nullptr, 0, &sum, results, 1, nullptr, 0, st));
  TF_DeletePRunHandle(handle);

  TF_OperationDescription* description = start(graph, "VarHandleOp", "v");
  TF_SetAttrType(description, "dtype", TF_FLOAT), TF_SetAttrShape(description, "shape", nullptr, 0), TF_SetAttrString(description, "shared_name", "v", 1);
  TF_Output variable = finish(description), fed = placeholder(graph, "fed", TF_RESOURCE);
  TF_Operation* assign = node(graph, "AssignVariableOp", "assign", {variable, a}).oper;
  description = start(graph, "ReadVariableOp", "read", {fed});
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_Output read = finish(description);
  description = start(graph, "ReadVariableOp", "stored", {variable});
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_Output stored = finish(description);
  GOOD(TF_SessionRun(session, nullptr, &a, &three, 1, nullptr, nullptr, 0, &assign, 1, nullptr, st));
  VALUE(run(session, stored));
  VALUE(run(session, read, {fed}, {tensor_of<char>(TF_RESOURCE, {}, {-1, -1})}));
  VALUE(run(session, read, {fed}, {tensor_of<char>(TF_RESOURCE, {1}, {8})}));

  // A feed need not have its placeholder's shape.
  description = start(graph, "Placeholder", "pair");
  int64_t two = 2;
  TF_SetAttrType(description, "dtype", TF_FLOAT), TF_SetAttrShape(description, "shape", &two, 1);
  TF_Output pair = finish(description);
  VALUE(run(session, node(graph, "Neg", "negated", {pair}), {pair}, {floats({3}, {1, 2, 3})}));
  GOOD(TF_ExtendSession(session, st));
  GOOD(TF_CloseSession(session, st));
  VALUE(run(session, square, {a}, {floats({}, {1})}));
  CODE(TF_DeleteSession(session, st));
}

CASE(named_queues) {
  TF_Graph* graph = TF_NewGraph();
  TF_DataType type = TF_FLOAT;
  TF_OperationDescription* description = start(graph, "FIFOQueueV2", "queue");
  TF_SetAttrTypeList(description, "component_types", &type, 1);
  TF_Output queue = finish(description), item = placeholder(graph, "arg_tensor_enqueue_7");
  description = start(graph, "QueueEnqueueV2", "fifo_queue_enqueue_7", {queue});
  TF_AddInputList(description, &item, 1), finish(description);
  description = start(graph, "QueueDequeueV2", "fifo_queue_dequeue_7", {queue});
  TF_SetAttrTypeList(description, "component_types", &type, 1), finish(description);
  TF_Operation* close = node(graph, "QueueCloseV2", "close", {queue}).oper;
  TF_Session* session = new_session(graph);
  for (float value : {1, 2}) GOOD(TF_EnqueueNamedTensor(session, 7, floats({1}, {value}), st));
  GOOD(TF_SessionRun(session, nullptr, nullptr, nullptr, 0, nullptr, nullptr, 0, &close, 1, nullptr, st));
  for (int number : {7, 7, 7, 8}) VALUE(TF_DequeueNamedTensor(session, number, st));
  CODE(TF_EnqueueNamedTensor(session, 7, floats({}, {3}), st));
}

static TF_Session* load(TF_Graph* graph, const char* folder, const char* tag, TF_Buffer* meta_graph = nullptr) {
  return TF_LoadSessionFromSavedModel(TF_NewSessionOptions(), nullptr, folder, &tag, 1, graph, meta_graph, st);
}

static void answer(TF_Session* session, TF_Graph* graph) {
  TF_Output x = {TF_GraphOperationByName(graph, "serving_default_x"), 0};
  TF_Output y = {TF_GraphOperationByName(graph, "StatefulPartitionedCall"), 0};
  NEED(session && x.oper && y.oper);
  print_shape(graph, x), print_shape(graph, y);
  VALUE(run(session, y, {x}, {floats({1, 2}, {1, 2})}));
}

static void read_checkpoint(const char* folder) {
  char prefix[4096];
  snprintf(prefix, sizeof prefix, "%s/variables/variables", folder);
  TF_CheckpointReader* reader = TF_NewCheckpointReader(prefix, st);
  NEED(reader);
  for (int index = 0; index < TF_CheckpointReaderSize(reader); index++) TEXT(TF_CheckpointReaderGetVariable(reader, index));
  const char* key = "w/.ATTRIBUTES/VARIABLE_VALUE";
  int64_t dims[2];
  NEED(TF_CheckpointReaderHasTensor(reader, key) && !TF_CheckpointReaderHasTensor(reader, "absent"));
  SHOW(TF_CheckpointReaderGetVariableDataType(reader, key) * 10 + TF_CheckpointReaderGetVariableNumDims(reader, key));
  TF_CheckpointReaderGetVariableShape(reader, key, dims, 1, st);
  CODE(TF_CheckpointReaderGetVariableShape(reader, key, dims, 2, st));
  SHOW(dims[1]);
  VALUE(TF_CheckpointReaderGetTensor(reader, key, st));
  VALUE(TF_CheckpointReaderGetTensor(reader, "absent", st));
  TF_DeleteCheckpointReader(reader);
}

CASE(saved_model) {
  TF_Graph* graph = TF_NewGraph();
  TF_Buffer* meta_graph = TF_NewBuffer();
  CODE(load(graph, "/absent", "serve"));
  CODE(load(graph, arguments[0], "absent"));
  answer(load(graph, arguments[0], "serve", meta_graph), graph);
  NEED(holds(meta_graph, "serving_default"));
  CODE(load(graph, arguments[0], "serve"));
  CODE(TF_NewCheckpointReader("/absent", st));
  read_checkpoint(arguments[0]);
}
