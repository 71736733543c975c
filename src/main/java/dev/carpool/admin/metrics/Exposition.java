package dev.carpool.admin.metrics;

/**
 * One page of Prometheus' text format. The client library builds, checks and sorts an object for
 * each series, which is several times the work of writing it. Belongs to one thread.
 */
final class Exposition {
  private final StringBuilder text;
  private String name = "";

  Exposition(int capacity) {
    text = new StringBuilder(capacity);
  }

  /** One label. Several are joined by commas. */
  static String label(String name, String value) {
    return name
        + "=\""
        + value.replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n")
        + '"';
  }

  /** Begins a metric, whose samples must follow before the next. */
  void family(String fullName, String type, String help) {
    name = fullName;
    text.append("# HELP ").append(name).append(' ').append(help);
    text.append("\n# TYPE ").append(name).append(' ').append(type).append('\n');
  }

  void gauge(String fullName, String help) {
    family(fullName, "gauge", help);
  }

  void sample(String labels, double value) {
    sample("", labels, "", value);
  }

  /** The suffix is for a histogram's parts, and {@code more} is empty or one further label. */
  void sample(String suffix, String labels, String more, double value) {
    text.append(name).append(suffix);
    if (!labels.isEmpty()) {
      text.append('{').append(labels);
      if (!more.isEmpty()) {
        text.append(',').append(more);
      }
      text.append('}');
    }
    text.append(' ');
    long whole = (long) value;
    if ((double) whole == value) {
      text.append(whole);
    } else {
      text.append(value);
    }
    text.append('\n');
  }

  /** Returns the page, with further metrics that are in this format already. */
  String finish(String rest) {
    return text.append(rest).toString();
  }
}
