/* The C interface's promises. Opening the weights already checks the kernel against the float64 reference. */
#include <bearing_edge.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) \
  if (!(condition)) return fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, bearing_edge_error()), 1

int main(int count, char** arguments) {
  EXPECT(count == 2);
  EXPECT(!bearing_edge_open("no such file") && strstr(bearing_edge_error(), "can't be opened"));
  EXPECT(!bearing_edge_open(arguments[0]) && strstr(bearing_edge_error(), "not a bearing-edge weights file"));

  bearing_edge_model* model = bearing_edge_open(arguments[1]);
  EXPECT(model);
  const int window = bearing_edge_window(model), classes = bearing_edge_classes(model);
  EXPECT(bearing_edge_label(model, classes - 1) && !bearing_edge_label(model, classes) && !bearing_edge_label(model, -1));
  EXPECT(bearing_edge_run(model, NULL, 0, NULL, NULL) == 0);
  EXPECT(bearing_edge_run(model, NULL, 1, NULL, NULL) != 0);

  /* A NaN spoils its own window, and leaves the two equal ones around it equal. */
  static float windows[3 * 2048], logits[3 * 1000], features[3 * BEARING_EDGE_FEATURES];
  for (int i = 0; i < 3 * window; ++i) windows[i] = sinf(0.001f * (i % window) * (i % window));
  windows[window + 100] = NAN;
  EXPECT(bearing_edge_run(model, windows, 3, logits, features) == 0);
  for (int i = 0; i < classes; ++i) EXPECT(isnan(logits[classes + i]) && logits[i] == logits[2 * classes + i]);
  EXPECT(features[7] != 0 && features[7] == features[2 * BEARING_EDGE_FEATURES + 7]);
  bearing_edge_close(model);
  return 0;
}
