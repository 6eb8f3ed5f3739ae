/* Statuses, buffers, tensors and strings. These never start Python.
 * EXPORT(header) marks a definition, which the generator declares there with the comment above it. */

#define EXPORT(header)
#define ALIGNMENT 64

/* The TensorFlow release whose behaviour is kept. */
EXPORT(c_api.h) const char* TF_Version(void) { return TENSORFLOW_VERSION; }

struct TSL_Status {
  TF_Code code;
  char* message;
};

/* A status that is TF_OK. */
EXPORT(tf_status.h) TF_Status* TF_NewStatus(void) { return calloc(1, sizeof(TF_Status)); }

EXPORT(tf_status.h) void TF_DeleteStatus(TF_Status* status) {
  if (status) free(status->message);
  free(status);
}

/* Copies the message, unless the code is TF_OK. */
EXPORT(tf_status.h) void TF_SetStatus(TF_Status* status, TF_Code code, const char* message) {
  if (!status) return;
  char* before = status->message;
  status->code = code;
  status->message = code != TF_OK && message ? strdup(message) : NULL;
  free(before);
}

/* Sets the code that suits an errno value. */
EXPORT(tf_status.h) void TF_SetStatusFromIOError(TF_Status* status, int error_code, const char* context) {
  static const struct { TF_Code code; int numbers[8]; } table[] = {
      {TF_INVALID_ARGUMENT, {EINVAL, ENAMETOOLONG, E2BIG, EDOM, EFAULT, EILSEQ, ESPIPE}},
      {TF_DEADLINE_EXCEEDED, {ETIMEDOUT}},
      {TF_NOT_FOUND, {ENOENT, ENODEV, ENXIO, ESRCH}},
      {TF_ALREADY_EXISTS, {EEXIST, EALREADY}},
      {TF_PERMISSION_DENIED, {EPERM, EACCES, EROFS}},
      {TF_FAILED_PRECONDITION, {ENOTEMPTY, EISDIR, ENOTDIR, EBADF, EBUSY, EPIPE, ETXTBSY}},
      {TF_RESOURCE_EXHAUSTED, {ENOSPC, EDQUOT, EMFILE, EMLINK, ENFILE, ENOMEM}},
      {TF_OUT_OF_RANGE, {EFBIG, EOVERFLOW, ERANGE}},
      {TF_UNIMPLEMENTED, {ENOSYS, ENOTSUP, EXDEV}},
      {TF_UNAVAILABLE, {EAGAIN, ECONNREFUSED, ECONNRESET, EINTR, EHOSTUNREACH, ENETDOWN, ENETUNREACH}},
      {TF_CANCELLED, {ECANCELED}},
  };
  TF_Code code = error_code ? TF_UNKNOWN : TF_OK;
  for (size_t row = 0; row < sizeof table / sizeof *table; row++)
    for (const int* number = table[row].numbers; *number; number++)
      if (*number == error_code) code = table[row].code;
  char message[4096];
  snprintf(message, sizeof message, "%s; %s", context ? context : "", strerror(error_code));
  TF_SetStatus(status, code, message);
}

EXPORT(tf_status.h) TF_Code TF_GetCode(const TF_Status* status) { return status ? status->code : TF_UNKNOWN; }

/* Valid until the status changes. Empty for TF_OK. */
EXPORT(tf_status.h) const char* TF_Message(const TF_Status* status) {
  return status && status->message ? status->message : "";
}

static void free_bytes(void* data, size_t length) { free(data); }

static bool fill_buffer(TF_Buffer* buffer, const void* bytes, size_t length) {
  void* copy = malloc(length ? length : 1);
  if (copy && length) memcpy(copy, bytes, length);
  if (copy) *buffer = (TF_Buffer){copy, length, free_bytes};
  return copy;
}

/* An empty buffer. */
EXPORT(tf_buffer.h) TF_Buffer* TF_NewBuffer(void) { return calloc(1, sizeof(TF_Buffer)); }

/* A buffer with a copy of the bytes. */
EXPORT(tf_buffer.h) TF_Buffer* TF_NewBufferFromString(const void* bytes, size_t length) {
  TF_Buffer* buffer = TF_NewBuffer();
  if (buffer && (bytes || !length) && fill_buffer(buffer, bytes, length)) return buffer;
  free(buffer);
  return NULL;
}

/* Also calls the buffer's deallocator, if it has one. */
EXPORT(tf_buffer.h) void TF_DeleteBuffer(TF_Buffer* buffer) {
  if (buffer && buffer->data_deallocator) buffer->data_deallocator((void*)buffer->data, buffer->length);
  free(buffer);
}

EXPORT(tf_buffer.h) TF_Buffer TF_GetBuffer(TF_Buffer* buffer) { return buffer ? *buffer : (TF_Buffer){0}; }

/* The bytes of one element, or 0 for strings, resources and variants. */
EXPORT(tf_datatype.h) size_t TF_DataTypeSize(TF_DataType type) {
  static const unsigned char sizes[] = {DTYPE_SIZES};
  unsigned number = type > 100 ? type - 100 : type; /* a reference has the size of what it refers to */
  return number < sizeof sizes ? sizes[number] : number <= TF_FLOAT4_E2M1FN;
}

/* Memory that tensors and NumPy arrays share. */
typedef void Release(void* data, size_t length, void* argument);
typedef struct {
  atomic_size_t references;
  void* data;
  size_t length;
  Release* release;
  void* argument;
} Storage;

struct TF_Tensor {
  TF_DataType type;
  int rank;
  int64_t *dims, few_dims[6];
  Storage* storage;
};

/* With no data, the aligned bytes follow the record in one allocation. */
static Storage* new_storage(void* data, size_t length, Release* release, void* argument) {
  if (length > PTRDIFF_MAX) return NULL;
  Storage* storage = malloc(sizeof *storage + (data ? 0 : length + ALIGNMENT));
  if (!storage) return NULL;
  if (!data) data = (char*)(storage + 1) + -(uintptr_t)(storage + 1) % ALIGNMENT;
  *storage = (Storage){1, data, length, release, argument};
  return storage;
}

static void drop_storage(Storage* storage) {
  if (!storage || atomic_fetch_sub(&storage->references, 1) != 1) return;
  if (storage->release) storage->release(storage->data, storage->length, storage->argument);
  free(storage);
}

/* -1 for a shape that is not valid. */
static int64_t element_count(const int64_t* dims, int rank) {
  int64_t count = 1;
  if (rank < 0 || (rank && !dims)) return -1;
  for (int axis = 0; axis < rank; axis++)
    if (dims[axis] < 0 || __builtin_mul_overflow(count, dims[axis], &count)) return -1;
  return count;
}

static bool has_room(size_t length, int64_t count, size_t size) {
  return count >= 0 && (!size || (uint64_t)count <= length / size);
}

static bool set_dims(TF_Tensor* tensor, const int64_t* dims, int rank) {
  size_t bytes = rank * sizeof *dims;
  int64_t* own = bytes <= sizeof tensor->few_dims ? tensor->few_dims : malloc(bytes);
  if (!own) return false;
  if (rank) memmove(own, dims, bytes);
  if (tensor->dims != tensor->few_dims) free(tensor->dims);
  tensor->dims = own;
  tensor->rank = rank;
  return true;
}

/* Takes over the storage, even when it fails. */
static TF_Tensor* new_tensor(TF_DataType type, const int64_t* dims, int rank, Storage* storage) {
  bool fits = storage && has_room(storage->length, element_count(dims, rank), TF_DataTypeSize(type));
  TF_Tensor* tensor = fits ? malloc(sizeof *tensor) : NULL;
  if (tensor) *tensor = (TF_Tensor){.type = type, .storage = storage};
  if (tensor && set_dims(tensor, dims, rank)) return tensor;
  drop_storage(storage);
  free(tensor);
  return NULL;
}

/* A tensor on new, aligned memory. Null if the length is too short for the shape. */
EXPORT(tf_tensor.h) TF_Tensor* TF_AllocateTensor(TF_DataType type, const int64_t* dims, int rank, size_t length) {
  TF_Tensor* tensor = new_tensor(type, dims, rank, new_storage(NULL, length, NULL, NULL));
  if (tensor && type == TF_STRING) memset(tensor->storage->data, 0, length);
  return tensor;
}

/* Adopts memory that is aligned to 64 bytes or holds strings, and copies any other. The deallocator is
 * called once, when the memory is no longer needed, even if the result is null. */
EXPORT(tf_tensor.h) TF_Tensor* TF_NewTensor(TF_DataType type, const int64_t* dims, int rank, void* data,
    size_t length, void (*deallocator)(void* data, size_t length, void* argument), void* argument) {
  bool adopts = data && (!TF_DataTypeSize(type) || (uintptr_t)data % ALIGNMENT == 0);
  Storage* storage = adopts ? new_storage(data, length, deallocator, argument) : NULL;
  if (storage) return new_tensor(type, dims, rank, storage);
  TF_Tensor* tensor = !adopts && (data || !length) ? TF_AllocateTensor(type, dims, rank, length) : NULL;
  if (tensor && length) memcpy(tensor->storage->data, data, length);
  if (deallocator) deallocator(data, length, argument);
  return tensor;
}

EXPORT(tf_tensor.h) void TF_DeleteTensor(TF_Tensor* tensor) {
  if (!tensor) return;
  drop_storage(tensor->storage);
  if (tensor->dims != tensor->few_dims) free(tensor->dims);
  free(tensor);
}

/* The tensor itself if the library allocated its memory and nothing shares it, and otherwise null. */
EXPORT(tf_tensor.h) TF_Tensor* TF_TensorMaybeMove(TF_Tensor* tensor) {
  return tensor && tensor->storage->references == 1 && !tensor->storage->release ? tensor : NULL;
}

EXPORT(tf_tensor.h) size_t TF_TensorDefaultAlignment(void) { return ALIGNMENT; }

EXPORT(tf_tensor.h) TF_DataType TF_TensorType(const TF_Tensor* tensor) { return tensor ? tensor->type : 0; }

EXPORT(tf_tensor.h) int TF_NumDims(const TF_Tensor* tensor) { return tensor ? tensor->rank : -1; }

/* -1 for an axis that the tensor does not have. */
EXPORT(tf_tensor.h) int64_t TF_Dim(const TF_Tensor* tensor, int axis) {
  return tensor && axis >= 0 && axis < tensor->rank ? tensor->dims[axis] : -1;
}

EXPORT(tf_tensor.h) size_t TF_TensorByteSize(const TF_Tensor* tensor) { return tensor ? tensor->storage->length : 0; }

/* Row-major and writable. It stays the same for as long as the tensor lives. */
EXPORT(tf_tensor.h) void* TF_TensorData(const TF_Tensor* tensor) { return tensor ? tensor->storage->data : NULL; }

EXPORT(tf_tensor.h) int64_t TF_TensorElementCount(const TF_Tensor* tensor) {
  return tensor ? element_count(tensor->dims, tensor->rank) : -1;
}

EXPORT(tf_tensor.h) bool TF_TensorIsAligned(const TF_Tensor* tensor) {
  return (uintptr_t)TF_TensorData(tensor) % ALIGNMENT == 0;
}

/* Changes the shape and keeps the memory. */
EXPORT(tf_tensor.h) void TF_SetShape(TF_Tensor* tensor, const int64_t* dims, int rank) {
  if (tensor && element_count(dims, rank) >= 0) set_dims(tensor, dims, rank);
}

/* Makes `to` share the memory of `from`, under a type and shape of the same size in bytes. */
EXPORT(tf_tensor.h) void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType type, TF_Tensor* to,
    const int64_t* dims, int rank, TF_Status* status) {
  size_t size = TF_DataTypeSize(type), old_size = TF_DataTypeSize(TF_TensorType(from));
  int64_t count = element_count(dims, rank);
  if (!to || !size || !old_size || !has_room(TF_TensorByteSize(from), count, size) ||
      count * size != TF_TensorElementCount(from) * old_size) {
    TF_SetStatus(status, TF_INVALID_ARGUMENT, "A bitcast needs two numeric tensors of the same size in bytes.");
  } else if (!set_dims(to, dims, rank)) {
    TF_SetStatus(status, TF_RESOURCE_EXHAUSTED, "Out of memory.");
  } else {
    from->storage->references++;
    drop_storage(to->storage);
    to->storage = from->storage;
    to->type = type;
    TF_SetStatus(status, TF_OK, NULL);
  }
}

EXPORT(tf_tstring.h) void TF_StringInit(TF_TString* cell) { TF_TString_Init(cell); }

EXPORT(tf_tstring.h) void TF_StringCopy(TF_TString* cell, const char* bytes, size_t size) {
  TF_TString_Copy(cell, bytes, size);
}

EXPORT(tf_tstring.h) void TF_StringAssignView(TF_TString* cell, const char* bytes, size_t size) {
  TF_TString_AssignView(cell, bytes, size);
}

EXPORT(tf_tstring.h) const char* TF_StringGetDataPointer(const TF_TString* cell) {
  return TF_TString_GetDataPointer(cell);
}

EXPORT(tf_tstring.h) TF_TString_Type TF_StringGetType(const TF_TString* cell) { return TF_TString_GetType(cell); }

EXPORT(tf_tstring.h) size_t TF_StringGetSize(const TF_TString* cell) { return TF_TString_GetSize(cell); }

EXPORT(tf_tstring.h) size_t TF_StringGetCapacity(const TF_TString* cell) { return TF_TString_GetCapacity(cell); }

EXPORT(tf_tstring.h) void TF_StringDealloc(TF_TString* cell) { TF_TString_Dealloc(cell); }
