package dev.carpool.config;

import dev.carpool.config.IniFile.Entry;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** The keys that an import gives one place. Each value has the line of the ini as its origin. */
final class ImportDraft {
  private final Map<Setting<?>, Value<?>> values = new LinkedHashMap<>();

  ImportDraft copy() {
    ImportDraft copy = new ImportDraft();
    copy.values.putAll(values);
    return copy;
  }

  /** Throws {@link ConfigException} for a bad value. */
  void put(Setting<?> setting, Object value, Entry source) {
    putItems(setting, setting.type().items(value.toString()), source.origin());
  }

  void putItems(Setting<?> setting, List<String> items, String origin) {
    values.put(setting, setting.parse(items, Path.of(""), origin));
  }

  Section section() {
    return new Section(values);
  }

  <T> T get(Setting<T> setting) {
    return section().get(setting);
  }

  /** The entry that gives these values under a top level, from which it must inherit no others. */
  ImportDraft beneath(ImportDraft top) {
    ImportDraft entry = new ImportDraft();
    Section own = section();
    Section inherited = top.section();
    for (Setting<?> setting : Settings.in(SettingScope.DATABASE)) {
      if (!own.get(setting).equals(inherited.get(setting))) {
        entry.values.put(setting, own.value(setting));
      }
    }
    Value<SessionSettings> mine = own.value(Settings.SESSION_SETTINGS);
    if (entry.values.containsKey(Settings.SESSION_SETTINGS)) {
      Map<String, Optional<String>> merged = new LinkedHashMap<>(mine.parsed().values());
      inherited
          .get(Settings.SESSION_SETTINGS)
          .values()
          .keySet()
          .forEach(name -> merged.putIfAbsent(name, Optional.empty()));
      entry.values.put(
          Settings.SESSION_SETTINGS,
          new Value<>(new SessionSettings(merged), mine.text(), mine.origin()));
    }
    return entry;
  }

  /** The keys in the order of the reference page, as values that YAML prints plainly. */
  Map<String, Object> toYaml() {
    Map<String, Object> yaml = new LinkedHashMap<>();
    for (Setting<?> setting : Settings.all()) {
      Value<?> value = values.get(setting);
      if (value != null) {
        yaml.put(setting.name(), plain(value));
      }
    }
    return yaml;
  }

  private static Object plain(Value<?> value) {
    if (value.parsed() instanceof SessionSettings settings) {
      Map<String, @Nullable String> map = new LinkedHashMap<>();
      settings.values().forEach((name, text) -> map.put(name, text.orElse(null)));
      return map;
    }
    return value.text().matches("0|[1-9]\\d{0,8}") ? Integer.valueOf(value.text()) : value.text();
  }
}
