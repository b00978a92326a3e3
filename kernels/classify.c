/* Classifies a recording: a text file with one sample on each line, at the model's sample rate.
   It shows the library's use. Unlike `bearing-edge diagnose`, it doesn't check for clipping or novelty. */
#include <bearing_edge.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { kBatch = 64 };

/* Adds a window's softmax to `totals`. Returns 0 if its logits aren't finite. */
static int add_probabilities(const float* logits, int classes, double* totals) {
  double largest = logits[0], sum = 0;
  for (int i = 0; i < classes; ++i) largest = fmax(largest, logits[i]);
  for (int i = 0; i < classes; ++i) sum += exp(logits[i] - largest);
  for (int i = 0; i < classes; ++i) totals[i] += exp(logits[i] - largest) / sum;
  return isfinite(sum);
}

/* Returns NULL, or what went wrong. */
static const char* classify(bearing_edge_model* model, FILE* recording, float* samples, float* logits, double* totals) {
  const int window = bearing_edge_window(model), classes = bearing_edge_classes(model);
  int windows = 0, filled, varies = 0, best = 0;
  do {
    for (filled = 0; filled < kBatch * window && fscanf(recording, "%f", samples + filled) == 1; ++filled) {
      varies |= samples[filled] != samples[0];
    }
    if (bearing_edge_run(model, samples, filled / window, logits, NULL)) return bearing_edge_error();
    for (int i = 0; i < filled / window; ++i, ++windows) {
      if (!add_probabilities(logits + i * classes, classes, totals)) return "the signal is not finite, or is out of range";
    }
  } while (filled == kBatch * window);
  if (!feof(recording)) return "the recording holds something that is not a number";
  if (!windows) return "the recording is shorter than one window";
  if (!varies) return "the signal is flat";
  for (int i = 0; i < classes; ++i) best = totals[i] > totals[best] ? i : best;
  printf("%s (%.1f%% over %d windows)\n", bearing_edge_label(model, best), 100 * totals[best] / windows, windows);
  return NULL;
}

int main(int count, char** arguments) {
  if (count != 4) {
    fprintf(stderr, "usage: %s WEIGHTS RECORDING.txt SAMPLE_RATE\n", arguments[0]);
    return 2;
  }
  bearing_edge_model* model = bearing_edge_open(arguments[1]);
  if (!model) {
    fprintf(stderr, "%s\n", bearing_edge_error());
    return 2;
  }
  FILE* recording = fopen(arguments[2], "r");
  float* samples = malloc(sizeof(float) * kBatch * bearing_edge_window(model));
  float* logits = malloc(sizeof(float) * kBatch * bearing_edge_classes(model));
  double* totals = calloc(bearing_edge_classes(model), sizeof(double));
  const char* problem = NULL;
  if (!recording) {
    problem = "the recording can't be opened";
  } else if (!samples || !logits || !totals) {
    problem = "out of memory";
  } else if (!(fabs(atof(arguments[3]) / bearing_edge_sample_rate(model) - 1) < 1e-3)) {
    problem = "the recording must be at the model's sample rate";
  } else {
    problem = classify(model, recording, samples, logits, totals);
  }
  if (problem) fprintf(stderr, "%s\n", problem);
  if (recording) fclose(recording);
  free(samples);
  free(logits);
  free(totals);
  bearing_edge_close(model);
  return problem ? 2 : 0;
}
