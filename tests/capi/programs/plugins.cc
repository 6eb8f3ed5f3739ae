// A filesystem that mirrors the local one, and an optimizer that turns Sin into Cos.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tensorflow/c/experimental/filesystem/filesystem_interface.h"
#include "tensorflow/c/experimental/grappler/grappler.h"

template <class Type> static Type* zeroed() { return (Type*)calloc(1, sizeof(Type)); }
static void report(bool succeeded, const char* path, TF_Status* status) { TF_SetStatusFromIOError(status, succeeded ? 0 : errno, path); }
template <class File> static int descriptor(const File* file) { return (intptr_t)file->plugin_file; }

template <class File, int flags> static void open_file(const TF_Filesystem*, const char* path, File* file, TF_Status* status) {
  file->plugin_file = (void*)(intptr_t)open(path, flags, 0644);
  report(descriptor(file) >= 0, path, status);
}

static int list(const TF_Filesystem*, const char* path, char*** names, TF_Status* status) {
  DIR* folder = opendir(path);
  report(folder, path, status);
  if (!folder) return -1;
  int count = 0;
  *names = (char**)calloc(64, sizeof(char*));
  while (dirent* entry = readdir(folder))
    if (entry->d_name[0] != '.' && count < 64) (*names)[count++] = strdup(entry->d_name);
  closedir(folder);
  return count;
}

void TF_InitPlugin(TF_FilesystemPluginInfo* info) {
  *info = {1, zeroed<TF_FilesystemPluginOps>(), malloc, free};
  TF_SetFilesystemVersionMetadata(info->ops);
  info->ops->scheme = strdup("mirror");
  auto reading = info->ops->random_access_file_ops = zeroed<TF_RandomAccessFileOps>();
  reading->cleanup = [](TF_RandomAccessFile* file) { close(descriptor(file)); };
  reading->read = [](const TF_RandomAccessFile* file, uint64_t offset, size_t size, char* into, TF_Status* status) {
    int64_t count = pread(descriptor(file), into, size, offset);
    TF_SetStatus(status, count == (int64_t)size ? TF_OK : TF_OUT_OF_RANGE, "the end");
    return count;
  };
  auto writing = info->ops->writable_file_ops = zeroed<TF_WritableFileOps>();
  writing->cleanup = [](TF_WritableFile* file) { close(descriptor(file)); };
  writing->append = [](const TF_WritableFile* file, const char* bytes, size_t size, TF_Status* status) {
    report(write(descriptor(file), bytes, size) == (ssize_t)size, "append", status);
  };
  writing->close = [](const TF_WritableFile*, TF_Status*) {};
  auto ops = info->ops->filesystem_ops = zeroed<TF_FilesystemOps>();
  ops->init = [](TF_Filesystem*, TF_Status*) {};
  ops->cleanup = [](TF_Filesystem*) {};
  ops->new_random_access_file = open_file<TF_RandomAccessFile, O_RDONLY>;
  ops->new_writable_file = open_file<TF_WritableFile, O_WRONLY | O_CREAT | O_TRUNC>;
  ops->create_dir = [](const TF_Filesystem*, const char* path, TF_Status* status) { report(!mkdir(path, 0755), path, status); };
  ops->path_exists = [](const TF_Filesystem*, const char* path, TF_Status* status) { report(!access(path, F_OK), path, status); };
  ops->stat = [](const TF_Filesystem*, const char* path, TF_FileStatistics* found, TF_Status* status) {
    struct stat own = {};
    report(!stat(path, &own), path, status);
    *found = {own.st_size, 0, S_ISDIR(own.st_mode)};
  };
  ops->get_children = list;
}

static bool holds(const void* bytes, size_t length, const char* text) { return memmem(bytes, length, text, strlen(text)); }

static void optimize(void* state, const TF_Buffer* graph, const TF_GrapplerItem* item, TF_Buffer* result, TF_Status* status) {
  *result = *TF_NewBufferFromString(graph->data, graph->length);
  char* op = (char*)memmem(result->data, result->length, "\x12\x03Sin", 5);
  if (!op) return;
  memcpy(op + 2, "Cos", 3);

  char storage[256], *names[8];
  size_t size, lengths[8];
  int count;
  TF_GetFetchNodesListSize(item, &count, &size, status);
  TF_GetFetchNodesList(item, names, lengths, count, storage, size - 1, status);
  printf("state %s, too little storage: code %d\n", (char*)state, TF_GetCode(status));
  TF_GetFetchNodesList(item, names, lengths, count, storage, size, status);
  printf("%d fetched: %.*s\n", count, (int)lengths[0], names[0]);
  TF_GetNodesToPreserveListSize(item, &count, &size, status);
  TF_GetNodesToPreserveList(item, names, lengths, count, storage, size, status);
  printf("%d preserved, in %zu bytes: %d\n", count, size, holds(storage, size, "result"));

  TF_GraphProperties* properties = TF_NewGraphProperties(item);
  TF_InferStatically(properties, true, false, false, false, status);
  TF_Buffer *buffers[] = {TF_NewBuffer(), TF_NewBuffer(), TF_NewBuffer()}, *op_def = TF_NewBuffer();
  TF_GetInputPropertiesListSize(properties, "sum", &count, status);
  TF_GetInputPropertiesList(properties, "sum", buffers, count, status);
  printf("%d inputs, and the second is two floats: %d\n", count, holds(buffers[1]->data, buffers[1]->length, "\x08\x01\x12\x04\x12\x02\x08\x02"));
  TF_GetOutputPropertiesListSize(properties, "sum", &count, status);
  TF_GetOutputPropertiesList(properties, "sum", buffers + 2, count, status);
  printf("%d output of floats: %d\n", count, holds(buffers[2]->data, buffers[2]->length, "\x08\x01"));
  TF_DeleteGraphProperties(properties);
  TF_FunctionLibraryDefinition* library = TF_NewFunctionLibraryDefinition(graph, status);
  TF_LookUpOpDef(library, "MatMul", op_def, status);
  printf("MatMul is described: %d\n", holds(op_def->data, op_def->length, "transpose_a"));
  TF_DeleteFunctionLibraryDefinition(library);
}

void TF_InitGraph(TP_OptimizerRegistrationParams* params, TF_Status*) {
  params->struct_size = TP_OPTIMIZER_REGISTRATION_PARAMS_STRUCT_SIZE;
  params->optimizer_configs->struct_size = TP_OPTIMIZER_CONFIGS_STRUCT_SIZE;
  params->optimizer->struct_size = TP_OPTIMIZER_STRUCT_SIZE;
  params->device_type = "CPU";
  params->optimizer_configs->remapping = TF_TriState_Off;
  params->optimizer->create_func = []() { return (void*)strdup("made"); };
  params->optimizer->optimize_func = optimize;
  params->optimizer->destroy_func = free;
}
