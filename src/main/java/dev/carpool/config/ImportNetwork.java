package dev.carpool.config;

import dev.carpool.config.IniFile.Entry;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;

/** Imports where clients connect, and the TLS on both sides. */
final class ImportNetwork {
  /** The names for OpenSSL's own choice of ciphers, or a wider one. */
  private static final Set<String> ANY_CIPHER =
      Set.of("default", "secure", "fast", "normal", "all", "legacy", "compat", "insecure", "auto");

  private final IniFile ini;
  private final IniKeys main;
  private final ImportDraft top;
  private final ImportReport report;

  ImportNetwork(IniFile ini, IniKeys main, ImportDraft top, ImportReport report) {
    this.ini = ini;
    this.main = main;
    this.top = top;
    this.report = report;
  }

  /** Sets the main listener, and returns those for further addresses. */
  Map<String, ImportDraft> listeners() {
    Entry port = main.take("listen_port", "6432");
    main.take("listen_port")
        .ifPresent(given -> top.put(Settings.LISTEN_PORT, given.number(), given));
    socket();
    Entry addresses = main.take("listen_addr", "");
    List<String> hosts =
        addresses.items().stream()
            .map(host -> host.equals("localhost") ? "127.0.0.1" : host)
            .distinct()
            .toList();
    Map<String, ImportDraft> more = new LinkedHashMap<>();
    if (hosts.isEmpty()) {
      report.note(addresses, "is not set, but Carpool always listens on TCP too: on 127.0.0.1");
      return more;
    }
    // A second socket could not bind beside one for every interface.
    if (hosts.contains("*") || hosts.contains("0.0.0.0")) {
      hosts = List.of("0.0.0.0");
    }
    top.put(Settings.LISTEN_HOST, hosts.get(0), addresses);
    for (String host : hosts.subList(1, hosts.size())) {
      ImportDraft listener = new ImportDraft();
      listener.put(Settings.LISTEN_HOST, host, addresses);
      listener.put(Settings.LISTEN_PORT, port.number(), addresses);
      more.put("address" + (more.size() + 2), listener);
    }
    return more;
  }

  private void socket() {
    Entry directory = main.take("unix_socket_dir", "/tmp");
    Entry mode = main.take("unix_socket_mode", "0777");
    main.ignore(List.of("unix_socket_group"));
    if (directory.value().startsWith("@")) {
      report.problem(directory, "is in the abstract namespace, where Carpool cannot listen");
    } else if (!directory.value().isEmpty()) {
      top.put(Settings.UNIX_SOCKET_DIR, ini.locate(directory), directory);
      // Whoever may write to a socket may connect to it.
      if ((mode.number() & 2) == 0) {
        report.problem(
            mode, "keeps others off the socket: do that with its directory's permissions");
      }
    }
  }

  void clientTls() {
    Entry mode = main.take("client_tls_sslmode", "disable");
    SslMode wanted = sslMode(mode);
    boolean on = wanted != SslMode.DISABLE;
    if (on) {
      top.put(
          Settings.TLS_MODE, wanted.compareTo(SslMode.REQUIRE) < 0 ? "optional" : "required", mode);
      if (main.take("client_tls_cert_file").isEmpty()) {
        report.problem(mode, "needs client_tls_cert_file");
      }
    }
    if (wanted.verifies()) {
      top.put(Settings.TLS_CLIENT_CERT, "required", mode);
    }
    file("client_tls_cert_file", Settings.TLS_CERT_FILE, on, mode);
    file("client_tls_key_file", Settings.TLS_KEY_FILE, on, mode);
    file("client_tls_ca_file", Settings.TLS_CA_FILE, on, mode);
    protocols(main.take("client_tls_protocols", "secure"), Settings.TLS_MIN_VERSION, on);
    ciphers(
        on,
        "client_tls_ciphers",
        "client_tls13_ciphers",
        "client_tls_ecdhcurve",
        "client_tls_dheparams");
  }

  void serverTls() {
    Entry mode = main.take("server_tls_sslmode", "prefer");
    SslMode wanted = sslMode(mode);
    boolean on = wanted != SslMode.DISABLE;
    // Unlike libpq, PgBouncer asks for TLS first under allow, and reads no CA file below verify-ca.
    top.put(Settings.BACKEND_SSLMODE, wanted == SslMode.ALLOW ? "prefer" : mode.value(), mode);
    file("server_tls_ca_file", Settings.BACKEND_SSLROOTCERT, wanted.verifies(), mode);
    file("server_tls_cert_file", Settings.BACKEND_SSLCERT, on, mode);
    file("server_tls_key_file", Settings.BACKEND_SSLKEY, on, mode);
    protocols(
        main.take("server_tls_protocols", "secure"), Settings.BACKEND_SSL_MIN_PROTOCOL_VERSION, on);
    ciphers(on, "server_tls_ciphers", "server_tls13_ciphers");
  }

  private void file(String key, Setting<?> setting, boolean used, Entry mode) {
    main.take(key)
        .ifPresent(
            entry -> {
              if (used) {
                top.put(setting, ini.locate(entry), entry);
              } else {
                report.note(
                    entry,
                    "is left out: it has no effect while " + mode.key() + " is " + mode.value());
              }
            });
  }

  private void protocols(Entry entry, Setting<?> minimum, boolean used) {
    String names = entry.value().toLowerCase(Locale.ROOT).replaceAll("\\s", "");
    if (!used || names.matches("secure|default|")) {
      return;
    }
    List<String> versions = List.of(names.split("[,:]", -1));
    if (names.equals("tlsv1.3")) {
      top.put(minimum, "TLSv1.3", entry);
    } else if (names.contains("!")
        || versions.stream().noneMatch(name -> name.matches("tlsv1\\.2|tlsv1|all|legacy|secure"))) {
      report.problem(entry, "cannot be matched: choose TLSv1.2 or TLSv1.3 for " + minimum);
    } else if (!Set.copyOf(versions).equals(Set.of("tlsv1.2", "tlsv1.3"))) {
      report.note(entry, "becomes TLS 1.2 and 1.3");
    }
  }

  private void ciphers(boolean used, String... keys) {
    for (String key : keys) {
      main.take(key)
          .filter(entry -> used && !ANY_CIPHER.contains(entry.value().toLowerCase(Locale.ROOT)))
          .ifPresent(
              entry ->
                  report.problem(
                      entry,
                      "has no setting: restrict the JVM's choice with jdk.tls.disabledAlgorithms"));
    }
  }

  private static SslMode sslMode(Entry entry) {
    Type<SslMode> type = Type.choice(SslMode.class);
    try {
      return type.parser().parse(List.of(entry.value()), Path.of(""));
    } catch (IllegalArgumentException e) {
      throw entry.bad(type.accepts());
    }
  }
}
