/* liblinear-gpu's own C API: training and prediction straight from CSR or dense arrays.
 * Link with -llinear-gpu. docs/liblinear-gpu-h.md is its manual.
 *
 * Any function may be called from many threads at once, also on the same dataset or model, until that is
 * freed. None prints, exits or throws. */

#ifndef LIBLINEAR_GPU_H
#define LIBLINEAR_GPU_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---- */

/* What functions return. Later releases may add failures. */
enum {
  LGPU_OK = 0,
  LGPU_INVALID_INPUT = 1, /* arguments, options or data; also values so large that the objective overflows */
  LGPU_OUT_OF_MEMORY = 2,
  LGPU_FILE_ERROR = 3,
  LGPU_DEVICE_ERROR = 4, /* the same call can succeed with LGPU_DEVICE_CPU */
  LGPU_CANCELLED = 5,
  LGPU_INTERNAL_ERROR = 6
};
typedef int lgpu_status;

/* The reason for this thread's last failure, until its next. It counts rows from 1. */
const char* lgpu_last_error(void);

/* The release, as in "0.1.0". */
const char* lgpu_version(void);

/* ---- Datasets ---- */

/* A matrix of rows, without labels and without a bias column. It borrows the caller's arrays, which must stay
 * valid and unchanged until it is freed. Their indices and values are checked when they are used. It keeps
 * the packed copy that a training makes, for the next. */
typedef struct lgpu_dataset lgpu_dataset;

/* The types of arrays. */
enum { LGPU_FLOAT32 = 1, LGPU_FLOAT64 = 2, LGPU_INT32 = 3, LGPU_INT64 = 4 };

/* Row i has the entries from offsets[i] up to offsets[i + 1] of `indices` and `values`, which are `entries`
 * long. Indices count from 0. They need not be sorted, and the values of a repeated one add up. */
lgpu_status lgpu_dataset_from_csr(int64_t rows, int64_t columns, int64_t entries, const int64_t* offsets,
                                  const void* indices, int index_type, const void* values, int value_type,
                                  lgpu_dataset** dataset);

/* Row i has values[i * row_stride + j * column_stride] in column j. */
lgpu_status lgpu_dataset_from_dense(int64_t rows, int64_t columns, const void* values, int value_type,
                                    int64_t row_stride, int64_t column_stride, lgpu_dataset** dataset);

void lgpu_dataset_free(lgpu_dataset* dataset); /* may be NULL */

/* ---- Training ---- */

typedef struct lgpu_model lgpu_model;

enum {
  LGPU_DEVICE_DEFAULT = 0, /* what LIBLINEAR_GPU_DEVICE says, else auto */
  LGPU_DEVICE_AUTO = 1,
  LGPU_DEVICE_CPU = 2,
  LGPU_DEVICE_GPU = 3,
  LGPU_DEVICE_MIX = 4
};

/* Solvers beside those of -s: --multinomial with -s 0 and with -s 6. On two classes they are those. */
enum { LGPU_MULTINOMIAL = 100, LGPU_L1_MULTINOMIAL = 101 };

/* The kinds of messages. */
enum { LGPU_LOG = 0, LGPU_WARNING = 1 };

/* Structs begin with their size, and later releases add fields only at the end. */
typedef struct lgpu_options {
  size_t size;

  /* The objective. After each field come its flag in `train` and its default. */
  int32_t solver;            /* -s, 1 */
  int32_t regularize_bias;   /* 0 is -R; 1 */
  double cost;               /* -c, 1 */
  double insensitivity;      /* -p, 0.1 */
  double nu;                 /* -n, 0.5 */
  double bias;               /* -B, -1: if it is not negative, the library adds a column of this value */
  size_t class_weight_count; /* -w, none: class_weights[i] multiplies the cost of class_labels[i] */
  const int32_t* class_labels;
  const double* class_weights;

  /* The solver. */
  double tolerance;                /* -e, 0: the solver's default */
  const lgpu_model* initial_model; /* -i, NULL */
  int32_t max_iterations;          /* --max-iter, 0: the solver's own limit */
  uint32_t seed;                   /* --seed, 1 */
  int32_t exact_zeros;             /* linear.h's w_recalc, 0 */

  /* The machine. */
  int32_t threads;     /* -m, 0: OMP_NUM_THREADS, else every core */
  int32_t device;      /* --device, LGPU_DEVICE_DEFAULT */
  int32_t gpu_count;   /* --gpus, none: the calling thread's current GPU */
  const int32_t* gpus; /* CUDA's numbers */
  uint64_t gpu_memory; /* --gpu-memory in bytes, 0: LIBLINEAR_GPU_MEMORY, else what is free */

  /* These may be NULL. They are called on the training thread, with `context`. */
  int (*progress)(void* context,
                  double fraction); /* 0 to 1, or negative if unknown; return nonzero to cancel */
  void (*message)(void* context, int kind, const char* text); /* whole lines */
  void* context;

  double l1_ratio; /* --l1-ratio, 1: the share of the penalty of solvers 5 and 6 that is L1 */
} lgpu_options;

/* Sets the defaults. Call it as lgpu_options_init(&options, sizeof options). */
lgpu_status lgpu_options_init(lgpu_options* options, size_t size);

/* How a training went. With one problem for each class: whether all converged, the most iterations, and the
 * sums of the objectives and of the gaps. */
typedef struct lgpu_report {
  size_t size; /* the caller sets it to sizeof(lgpu_report) */
  int32_t converged;
  int32_t iterations;
  double objective;
  double seconds;
  int32_t device; /* LGPU_DEVICE_CPU, _GPU or _MIX */
  int32_t gpu_count;
  double gap; /* the optimum is proven to be at least objective - gap */
} lgpu_report;

/* `labels` and `row_weights` have an element for each row. A row's weight multiplies its cost, and 0 drops
 * it. `row_weights`, `options` and `report` may be NULL, and so may `labels` for solver 21. A training that
 * stops short of the tolerance succeeds, and says so in the report and in a warning. */
lgpu_status lgpu_train(const lgpu_dataset* dataset, const double* labels, const double* row_weights,
                       const lgpu_options* options, lgpu_model** model, lgpu_report* report);

/* After training on a GPU, the library keeps streams, handles, up to 256 MiB of the GPU's memory and up to
 * 128 MiB of pinned memory for the next call. This frees them. It never starts CUDA. */
void lgpu_release_gpu_memory(void);

/* ---- Models ---- */

/* The pointers last as long as the model. */
typedef struct lgpu_model_info {
  size_t size; /* the caller sets it to sizeof(lgpu_model_info) */
  int32_t solver;
  int32_t classes; /* 2 for regression and one-class models */
  int32_t outputs; /* decision values for each row: 1 for two classes, except with solver 4; else `classes` */
  int32_t features; /* without the bias */
  double bias;
  double rho;            /* a one-class model subtracts it from its decision value */
  const int32_t* labels; /* of the classes, or NULL; with one output, it is positive for labels[0] */
  const double*
      weights; /* [feature * outputs + output]; if bias >= 0, its weights follow as one more feature */

  /* As in lgpu_report, for each problem of the training: one for each output, or one in all with solver 4
   * and LGPU_MULTINOMIAL. A loaded model has none. */
  size_t problems;
  const double* objectives;
  const double* gaps;
} lgpu_model_info;

lgpu_status lgpu_model_get_info(const lgpu_model* model, lgpu_model_info* info);

/* For each row, writes one prediction, `outputs` decision values and `classes` probabilities; any of the
 * three may be NULL. Only solvers 0, 6, 7 and LGPU_MULTINOMIAL have probabilities. It adds the model's bias
 * itself, and skips columns that the model does not know. `threads` is as in lgpu_options. */
lgpu_status lgpu_predict(const lgpu_model* model, const lgpu_dataset* dataset, int threads,
                         double* predictions, double* decision_values, double* probabilities);

/* In LIBLINEAR's format. A failure leaves an existing file as it was. */
lgpu_status lgpu_model_save(const lgpu_model* model, const char* path);
lgpu_status lgpu_model_load(const char* path, lgpu_model** model);

void lgpu_model_free(lgpu_model* model); /* may be NULL */

/* ---- Rows with any number of labels: see docs/multilabel.md ---- */

/* A sparse classifier for each label. A row has the labels whose scores are above 0. */
typedef struct lgpu_multilabel_model lgpu_multilabel_model;

/* Trains each label from 0 up to `label_count` against the rows that lack it, with one of the solvers 0 to 7.
 * Row i has the elements of `labels` from label_offsets[i] up to label_offsets[i + 1], in any order. Weights
 * below `prune` are dropped; if it is negative, a few that hardly matter. The rest is as in
 * lgpu_train(), but there can be no initial model. */
lgpu_status lgpu_multilabel_train(const lgpu_dataset* dataset, int32_t label_count,
                                  const int64_t* label_offsets, const int32_t* labels,
                                  const double* row_weights, const lgpu_options* options, double prune,
                                  lgpu_multilabel_model** model, lgpu_report* report);

/* The pointers last as long as the model. */
typedef struct lgpu_multilabel_info {
  size_t size; /* the caller sets it to sizeof(lgpu_multilabel_info) */
  int32_t solver;
  int32_t features; /* without the bias */
  double bias;
  size_t label_count;
  const int32_t* labels;    /* ascending */
  const double* objectives; /* of each label's pruned weights; NULL in a loaded model, and so is `gaps` */
  const double* gaps;
} lgpu_multilabel_info;

lgpu_status lgpu_multilabel_get_info(const lgpu_multilabel_model* model, lgpu_multilabel_info* info);

/* The `count` weights of labels[place], by ascending column. The bias's column is `features`. The arrays last
 * as long as the model. */
lgpu_status lgpu_multilabel_get_weights(const lgpu_multilabel_model* model, size_t place, size_t* count,
                                        const uint32_t** columns, const double** weights);

/* For each row, writes its `top` best labels from the best down, and their scores; either may be NULL. The
 * bias, unknown columns and `threads` are as in lgpu_predict(). */
lgpu_status lgpu_multilabel_predict(const lgpu_multilabel_model* model, const lgpu_dataset* dataset,
                                    int threads, size_t top, int32_t* labels, double* scores);

/* For each row, writes all `label_count` scores. */
lgpu_status lgpu_multilabel_score(const lgpu_multilabel_model* model, const lgpu_dataset* dataset,
                                  int threads, double* scores);

/* In the format of `train --multilabel`. A failure leaves an existing file as it was. */
lgpu_status lgpu_multilabel_save(const lgpu_multilabel_model* model, const char* path);
lgpu_status lgpu_multilabel_load(const char* path, lgpu_multilabel_model** model);

void lgpu_multilabel_free(lgpu_multilabel_model* model); /* may be NULL */

#ifdef __cplusplus
}
#endif

#endif
