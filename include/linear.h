/* LIBLINEAR's C API. See docs/c-api.md. */

#ifndef LIBLINEAR_GPU_LINEAR_H
#define LIBLINEAR_GPU_LINEAR_H

#include <stdbool.h>

/* The structs' layouts follow from these three, so they must match the library. Each library comes with a
 * copy of this header in which they do. */
#define LIBLINEAR_VERSION 250
#define LIBLINEAR_MULTICORE_LAYOUT 0
#define LIBLINEAR_WEIGHTS_LAYOUT 0

#ifdef __cplusplus
extern "C" {
#endif

extern int liblinear_version;

/* A row is an array of these, ended by one whose index is -1. Indices count from 1. */
struct feature_node {
  int index;
  double value;
};

struct problem {
  int l, n;                /* rows; features, the bias feature included */
  double* y;               /* a label for each row */
  struct feature_node** x; /* the rows */
  double bias;             /* if >= 0, the caller has ended every row with the node (n, bias) */
#if LIBLINEAR_WEIGHTS_LAYOUT
  double* W; /* C is multiplied by W[i] for row i; NULL if all are 1 */
#endif
};

/* Values of solver_type. */
enum {
  L2R_LR = 0,
  L2R_L2LOSS_SVC_DUAL = 1,
  L2R_L2LOSS_SVC = 2,
  L2R_L1LOSS_SVC_DUAL = 3,
  MCSVM_CS = 4,
  L1R_L2LOSS_SVC = 5,
  L1R_LR = 6,
  L2R_LR_DUAL = 7,
  L2R_L2LOSS_SVR = 11,
  L2R_L2LOSS_SVR_DUAL = 12,
  L2R_L1LOSS_SVR_DUAL = 13,
#if LIBLINEAR_VERSION >= 240
  ONECLASS_SVM = 21
#endif
};

struct parameter {
  int solver_type;
  double eps; /* stopping tolerance */
  double C;
#if LIBLINEAR_MULTICORE_LAYOUT
  int nr_thread; /* if not positive, as many as there are cores */
#endif
  int nr_weight; /* C is multiplied by weight[i] for the class weight_label[i] */
  int* weight_label;
  double* weight;
  double p; /* regression: errors up to p cost nothing */
#if LIBLINEAR_VERSION >= 240
  double nu; /* ONECLASS_SVM only */
#endif
  double* init_sol; /* weights to start from, laid out as the model's; or NULL */
#if LIBLINEAR_VERSION >= 240
  int regularize_bias; /* normally 1 */
#endif
#if LIBLINEAR_VERSION >= 248
  bool w_recalc; /* dual solvers: exact zeros for features that no support vector has */
#endif
};

/* The struct, w and label are three blocks from malloc. Callers may also build a model themselves. */
struct model {
  struct parameter param; /* a shallow copy of the one given to train() */
  int nr_class;           /* 2 for regression and one-class models */
  int nr_feature;         /* without the bias feature */
  double* w;              /* w[(index - 1) * columns + column]; see docs/c-api.md */
  int* label;             /* NULL for regression and one-class models */
  double bias;
#if LIBLINEAR_VERSION >= 240
  double rho; /* ONECLASS_SVM only */
#endif
};

/* NULL if train() accepts these options and this data; else the reason, which must not be freed, and lasts
 * until the thread calls this again. */
const char* check_parameter(const struct problem* prob, const struct parameter* param);
/* NULL on failure, after printing the reason. The problem is neither changed nor kept. */
struct model* train(const struct problem* prob, const struct parameter* param);

/* These two shuffle the rows with rand(), as LIBLINEAR does. On failure they print the reason and give NaN.
 */
/* Fills target with each row's prediction by the model that did not see it. */
void cross_validation(const struct problem* prob, const struct parameter* param, int nr_fold, double* target);
/* For solvers 0, 2 and 11. A start that is not positive is chosen from the data. The score is the accuracy
 * from 0 to 1, or the mean squared error; best_p is -1 for a classifier. */
void find_parameters(const struct problem* prob, const struct parameter* param, int nr_fold, double start_C,
                     double start_p, double* best_C, double* best_p, double* best_score);

/* These return the label or the regression value. If the model has a bias, x must end with its node. */
double predict(const struct model* model_, const struct feature_node* x);
double predict_values(const struct model* model_, const struct feature_node* x, double* dec_values);
/* Writes nr_class probabilities. Unless check_probability_model() holds, it writes nothing and returns 0. */
double predict_probability(const struct model* model_, const struct feature_node* x, double* prob_estimates);

/* 0, or -1 after printing the reason. */
int save_model(const char* model_file_name, const struct model* model_);
/* NULL on failure, after printing the reason. */
struct model* load_model(const char* model_file_name);

int get_nr_feature(const struct model* model_);
int get_nr_class(const struct model* model_);
void get_labels(const struct model* model_, int* label);
/* feat_idx counts from 1 and label_idx from 0; out of range, the result is 0. */
double get_decfun_coef(const struct model* model_, int feat_idx, int label_idx);
double get_decfun_bias(const struct model* model_, int label_idx);
int check_probability_model(const struct model* model_);
int check_regression_model(const struct model* model_);
#if LIBLINEAR_VERSION >= 240
int check_oneclass_model(const struct model* model_);
double get_decfun_rho(const struct model* model_);
#endif

/* Each sets the pointers that it frees to NULL. */
void free_model_content(struct model* model_ptr);          /* w and label */
void free_and_destroy_model(struct model** model_ptr_ptr); /* those and the struct */
void destroy_param(struct parameter* param);               /* weight_label, weight and init_sol */

/* Where the whole process's log, warnings and errors go. NULL means stdout. */
void set_print_string_function(void (*print_func)(const char*));

#ifdef __cplusplus
}
#endif

#endif
