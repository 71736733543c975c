package dev.carpool.config;

import java.io.ByteArrayInputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.snakeyaml.engine.v2.api.LoadSettings;
import org.snakeyaml.engine.v2.api.lowlevel.Compose;
import org.snakeyaml.engine.v2.exceptions.Mark;
import org.snakeyaml.engine.v2.exceptions.MarkedYamlEngineException;
import org.snakeyaml.engine.v2.exceptions.YamlEngineException;
import org.snakeyaml.engine.v2.nodes.MappingNode;
import org.snakeyaml.engine.v2.nodes.Node;
import org.snakeyaml.engine.v2.nodes.NodeTuple;
import org.snakeyaml.engine.v2.nodes.ScalarNode;
import org.snakeyaml.engine.v2.nodes.SequenceNode;

/**
 * Reads a configuration file into sections. It works on YAML's nodes, so every key and value stays
 * the text that was typed, whatever number or boolean it looks like, and keeps its line.
 */
final class YamlFile {
  /** The key under which an import lists the lines whose meaning it could not keep. */
  static final String UNRESOLVED = "unresolved";

  private static final Set<String> NULLS = Set.of("~", "null", "Null", "NULL");

  private final String name;
  private final Path base;
  private final Map<String, NodeTuple> root;

  /** Parses the syntax. Relative paths in the file start at {@code base}. */
  YamlFile(byte[] content, String name, Path base) {
    this.name = name;
    this.base = base;
    this.root = compose(content).map(node -> pairs(node, "the file")).orElse(Map.of());
    NodeTuple unresolved = root.get(UNRESOLVED);
    if (unresolved != null) {
      throw error(
          unresolved.getKeyNode(),
          "deal with what the import lists under unresolved, and remove that key");
    }
    if (root.isEmpty()) {
      // An editor or a failed copy leaves an empty file; taking it would reset every setting.
      throw new ConfigException(name + ": the file has no settings");
    }
  }

  Section top() {
    Map<String, NodeTuple> keys = new LinkedHashMap<>(root);
    keys.keySet().removeAll(sectionNames());
    return section(keys, SettingScope.GLOBAL);
  }

  /** The named entries of the databases, users or listeners map. */
  Map<String, Section> entries(SettingScope scope) {
    Map<String, Section> entries = new LinkedHashMap<>();
    NodeTuple map = root.get(scope.section());
    if (map != null) {
      pairs(map.getValueNode(), scope.section())
          .forEach(
              (entry, pair) -> {
                String path = scope.section() + "." + entry;
                Section section = section(pairs(pair.getValueNode(), path), scope);
                if (entry.equals("*")) {
                  throw error(
                      pair.getKeyNode(),
                      path + " is not a wildcard: the top-level keys already apply to every name");
                }
                if (scope == SettingScope.LISTENER && entry.equals(ListenerConfig.MAIN)) {
                  throw error(pair.getKeyNode(), path + " is the name of the top-level listener");
                }
                if (scope == SettingScope.LISTENER && !section.has(Settings.LISTEN_PORT)) {
                  throw error(pair.getKeyNode(), path + " needs listen_port");
                }
                entries.put(entry, section);
              });
    }
    return entries;
  }

  private Optional<Node> compose(byte[] content) {
    try {
      return new Compose(LoadSettings.builder().build())
          .composeInputStream(new ByteArrayInputStream(content));
    } catch (MarkedYamlEngineException e) {
      // The exception's own message quotes the source over several lines.
      String pasted =
          new String(content, StandardCharsets.UTF_8).contains("\u00A0")
              ? "; the file has a no-break space (U+00A0), which YAML does not take for a space"
              : "";
      String context =
          e.getContext() == null || e.getContext().isEmpty()
              ? ""
              : e.getContext()
                  + e.getContextMark().map(mark -> " from line " + (mark.getLine() + 1)).orElse("")
                  + ", ";
      throw new ConfigException(
          place(e.getProblemMark()) + ": not valid YAML: " + context + e.getProblem() + pasted, e);
    } catch (YamlEngineException e) {
      throw new ConfigException(name + ": not valid YAML in UTF-8: " + e.getMessage(), e);
    }
  }

  private Section section(Map<String, NodeTuple> pairs, SettingScope scope) {
    Map<Setting<?>, Value<?>> values = new LinkedHashMap<>();
    pairs.forEach(
        (key, pair) -> {
          Setting<?> setting =
              Settings.named(key)
                  .filter(s -> s.allowedIn(scope))
                  .orElseThrow(() -> unknown(key, pair, scope));
          values.put(
              setting,
              setting.parse(
                  items(setting, pair.getValueNode()),
                  base,
                  place(pair.getKeyNode().getStartMark())));
        });
    return new Section(values);
  }

  private List<String> items(Setting<?> setting, Node node) {
    if (node instanceof ScalarNode scalar) {
      return setting.type().items(isNull(scalar) ? "" : scalar.getValue());
    }
    if (setting == Settings.SESSION_SETTINGS && node instanceof MappingNode) {
      return pairs(node, setting.name()).entrySet().stream()
          .map(pair -> assignment(pair.getKey(), pair.getValue().getValueNode()))
          .toList();
    }
    if (setting.type().list()
        && node instanceof SequenceNode sequence
        && sequence.getValue().stream().allMatch(item -> item instanceof ScalarNode)) {
      return sequence.getValue().stream().map(item -> ((ScalarNode) item).getValue()).toList();
    }
    throw error(
        node,
        "bad value for "
            + setting.name()
            + ": expected "
            + setting.accepts()
            + ", but found a "
            + (node instanceof SequenceNode ? "list" : "map"));
  }

  private String assignment(String key, Node value) {
    if (!(value instanceof ScalarNode scalar)) {
      throw error(value, "bad value for " + key + ": expected text, with any commas inside it");
    }
    return isNull(scalar) ? key : key + "=" + scalar.getValue();
  }

  private Map<String, NodeTuple> pairs(Node node, String what) {
    Map<String, NodeTuple> pairs = new LinkedHashMap<>();
    if (node instanceof ScalarNode scalar && isNull(scalar)) {
      return pairs;
    }
    if (!(node instanceof MappingNode mapping)) {
      throw error(node, what + " must be a map of \"key: value\" lines");
    }
    for (NodeTuple pair : mapping.getValue()) {
      if (!(pair.getKeyNode() instanceof ScalarNode key)) {
        throw error(pair.getKeyNode(), "a key in " + what + " must be a name");
      }
      NodeTuple first = pairs.putIfAbsent(key.getValue(), pair);
      if (first != null) {
        throw error(
            key,
            "duplicate key \""
                + key.getValue()
                + "\", first given at "
                + place(first.getKeyNode().getStartMark()));
      }
    }
    return pairs;
  }

  private ConfigException unknown(String key, NodeTuple pair, SettingScope scope) {
    if (Settings.named(key).isPresent() || sectionNames().contains(key)) {
      return error(
          pair.getKeyNode(),
          "key \""
              + key
              + "\" is not allowed "
              + (scope == SettingScope.GLOBAL
                  ? "at the top level"
                  : "in an entry of " + scope.section()));
    }
    List<String> valid = new ArrayList<>(Settings.in(scope).stream().map(Setting::name).toList());
    if (scope == SettingScope.GLOBAL) {
      valid.addAll(sectionNames());
    }
    String nearest = Spelling.nearest(key, valid);
    String value = "";
    if (pair.getValueNode() instanceof ScalarNode scalar) {
      boolean hide =
          key.matches("(?i).*(pass|secret|pwd).*")
              || Settings.named(nearest).filter(Setting::secret).isPresent();
      value =
          " with value \""
              + (hide ? "********" : Setting.withoutPassword(scalar.getValue()))
              + "\"";
    }
    return error(
        pair.getKeyNode(),
        "unknown key \"" + key + "\"" + value + "; the nearest valid key is " + nearest);
  }

  private static List<String> sectionNames() {
    return List.of(
        SettingScope.DATABASE.section(),
        SettingScope.USER.section(),
        SettingScope.LISTENER.section());
  }

  private static boolean isNull(ScalarNode node) {
    return node.isPlain() && (node.getValue().isEmpty() || NULLS.contains(node.getValue()));
  }

  private ConfigException error(Node node, String problem) {
    return new ConfigException(place(node.getStartMark()) + ": " + problem);
  }

  private String place(Optional<Mark> mark) {
    return name + mark.map(m -> ", line " + (m.getLine() + 1)).orElse("");
  }
}
