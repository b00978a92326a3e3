/* Classifies a recording, and prints a line for each stretch of it. The recording is text at the model's sample rate:
   each line has a sample for each of the model's channels. This shows the library's use. Unlike `bearing-edge diagnose`,
   it doesn't check for clipping or a standstill. */
#include <bearing_edge.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kStretch = 32 }; /* windows */

/* Puts a line's samples `apart` from each other. Returns 0 unless it has exactly that many. */
static int read_samples(char* line, int channels, float* samples, int apart) {
  for (int channel = 0; channel < channels; ++channel) {
    char* end;
    samples[channel * apart] = strtof(line, &end);
    if (end == line) return 0;
    line = end + strspn(end, ", \t\r\n");
  }
  return *line == '\0';
}

/* Returns NULL, or what went wrong. */
static const char* report(bearing_edge_model* model, const float* windows, int count) {
  bearing_edge_opinion opinion;
  if (bearing_edge_classify(model, windows, count, &opinion)) return bearing_edge_error();
  if (isinf(opinion.novelty)) return "the signal is flat, not finite, or out of range";
  if (opinion.label == BEARING_EDGE_NOVEL) {
    printf("unlike the training data (novelty %.2f over %d windows, limit 1)\n", opinion.novelty, count);
  } else {
    const char* label = opinion.label == BEARING_EDGE_UNDECIDED ? "undecided" : bearing_edge_label(model, opinion.label);
    printf("%s (%.1f%% over %d windows)\n", label, 100 * opinion.confidence, count);
  }
  return NULL;
}

static const char* classify(bearing_edge_model* model, FILE* recording, float* windows) {
  const int window = bearing_edge_window(model), channels = bearing_edge_channels(model);
  int filled = 0, reported = 0;
  char line[1024];
  while (fgets(line, sizeof line, recording)) {
    if (line[strspn(line, " \t\r\n")] == '\0') continue;
    if (!read_samples(line, channels, windows + filled / window * channels * window + filled % window, window)) {
      return "each line of the recording must hold one number for each of the model's channels";
    }
    if (++filled == kStretch * window) {
      const char* problem = report(model, windows, kStretch);
      if (problem) return problem;
      filled = 0;
      reported = 1;
    }
  }
  if (ferror(recording)) return "the recording can't be read";
  if (filled >= window) return report(model, windows, filled / window);
  return reported ? NULL : "the recording is shorter than one window";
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
  float* windows = malloc(sizeof(float) * kStretch * bearing_edge_channels(model) * bearing_edge_window(model));
  const char* problem = NULL;
  if (!recording) {
    problem = "the recording can't be opened";
  } else if (!windows) {
    problem = "out of memory";
  } else if (!(fabs(atof(arguments[3]) / bearing_edge_sample_rate(model) - 1) < 1e-3)) {
    problem = "the recording must be at the model's sample rate";
  } else {
    problem = classify(model, recording, windows);
  }
  if (problem) fprintf(stderr, "%s\n", problem);
  if (recording) fclose(recording);
  free(windows);
  bearing_edge_close(model);
  return problem ? 2 : 0;
}
