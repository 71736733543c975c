package dev.carpool.sql;

/**
 * Finds the database that must have no other session for a CREATE, ALTER or DROP DATABASE to
 * succeed. Belongs to one thread.
 */
final class DatabaseScanner {
  private static final int MAX_COMMANDS = 16;

  private final Tokens tokens;
  private final Findings found;
  private final int to;

  DatabaseScanner(ScanContext context, int to) {
    tokens = context.tokens();
    found = context.found();
    this.to = to;
  }

  /** Reads the statement with this verb, from the index after the word DATABASE. */
  void scan(String verb, int name) {
    switch (verb) {
      case "drop" -> needsAlone(tokens.is(name, "if", "exists") ? name + 2 : name, false);
      case "alter" -> {
        int option = tokens.is(name + 1, "set") || tokens.is(name + 1, "with") ? 2 : 1;
        if (tokens.is(name + 1, "rename") || tokens.is(name + option, "tablespace")) {
          needsAlone(name, false);
        }
      }
      case "create" -> create(name);
      default -> {}
    }
  }

  private void create(int name) {
    int template = -1;
    // Each option is a name and a value, and a value may be the word "template".
    int i = tokens.is(name + 1, "with") ? name + 2 : name + 1;
    while (i < to) {
      int value = tokens.is(i, "connection", "limit") ? i + 2 : i + 1;
      while (tokens.kind(value) == Lexer.OPERATOR) {
        value++;
      }
      template = tokens.isName(i) && tokens.name(i).equals("template") ? value : template;
      i = value + 1;
    }
    if (template < 0 || tokens.is(template, "default")) {
      found.databaseCommands.add(new DatabaseCommand("template1", true));
    } else {
      needsAlone(template, true);
    }
  }

  private void needsAlone(int name, boolean copies) {
    if ((tokens.kind(name) == Lexer.STRING || tokens.isName(name))
        && found.databaseCommands.size() < MAX_COMMANDS) {
      found.databaseCommands.add(new DatabaseCommand(tokens.exactName(name), copies));
    }
  }
}
