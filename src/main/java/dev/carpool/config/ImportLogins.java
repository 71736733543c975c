package dev.carpool.config;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.carpool.config.IniFile.Entry;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Imports how clients are checked, and what counts of their startup packets. */
final class ImportLogins {
  private static final List<String> ALWAYS_TRACKED =
      List.of(
          "application_name",
          "client_encoding",
          "datestyle",
          "standard_conforming_strings",
          "timezone");

  /** What Carpool would obey in a rule that PgBouncer skips, or reads as a plain name. */
  private static final Pattern FOREIGN =
      Pattern.compile(
          "\\b(?:samehost|samenet|hostnogssenc|clientcert|clientname)\\b|(?<=[\\s,\"])/[^\\s,]*|\\btoken\\s*$|\\\\$");

  private static final Pattern CERT_RULE = Pattern.compile("\\scert(?:\\s+\\w+=\\S+)*\\s*$");

  private final IniFile ini;
  private final IniKeys main;
  private final ImportDraft top;
  private final ImportReport report;

  ImportLogins(IniFile ini, IniKeys main, ImportDraft top, ImportReport report) {
    this.ini = ini;
    this.main = main;
    this.top = top;
    this.report = report;
  }

  /** Imports auth_type and its files. Call it once the listener's TLS is imported. */
  void method() {
    main.take("auth_file").ifPresent(file -> top.put(Settings.AUTH_FILE, ini.locate(file), file));
    main.take("admin_users")
        .ifPresent(names -> top.put(Settings.ADMIN_USERS, names.value(), names));
    main.take("stats_users")
        .ifPresent(names -> top.put(Settings.STATS_USERS, names.value(), names));
    // The last two count only for rules and methods that are refused.
    main.ignore(List.of("auth_hba_file", "auth_ident_file", "auth_ldap_options"));
    Entry type = main.take("auth_type", "md5");
    String method = type.value().toLowerCase(Locale.ROOT);
    switch (method) {
      case "md5", "scram-sha-256", "cert", "trust" -> top.put(Settings.AUTH_TYPE, method, type);
      case "plain" -> top.put(Settings.AUTH_TYPE, "password", type);
      case "hba" ->
          main.take("auth_hba_file")
              .ifPresentOrElse(this::rules, () -> report.problem(type, "hba needs auth_hba_file"));
      case "any" ->
          report.problem(
              type,
              "any lets anybody become a database's user: give clients passwords in auth_file");
      case "pam", "ldap" ->
          report.problem(
              type,
              method
                  + " has no equivalent: have PostgreSQL check it, with no auth_file or auth_query");
      default ->
          throw type.bad("one of any, cert, hba, ldap, md5, pam, plain, scram-sha-256, trust");
    }
    if (method.matches("cert|trust|hba")) {
      top.put(Settings.UNLISTED_USERS, "refuse", type);
    }
  }

  private void rules(Entry entry) {
    Path file = ini.locate(entry);
    top.put(Settings.HBA_FILE, file, entry);
    if (!Files.isReadable(file)) {
      report.problem(entry, "cannot be read, so its rules are not checked: import where it is");
      return;
    }
    int number = 0;
    for (String line : new String(ConfigLoader.read(file), UTF_8).lines().toList()) {
      number++;
      String rule = line.endsWith("\\") ? line : line.replaceFirst("#.*", "");
      Matcher foreign = FOREIGN.matcher(rule);
      if (foreign.find()) {
        report.problem(
            new Entry(foreign.group().strip(), "", file + ", line " + number),
            "means nothing to PgBouncer, and Carpool would obey it");
      }
      if (CERT_RULE.matcher(rule).find() && top.get(Settings.TLS_CLIENT_CERT) == ClientCert.NONE) {
        top.put(Settings.TLS_CLIENT_CERT, "optional", entry);
      }
    }
  }

  /**
   * PgBouncer applies a parameter that it tracks even if it is listed as ignored, or in options.
   */
  void startupParameters() {
    List<String> tracked = new ArrayList<>(ALWAYS_TRACKED);
    main.take("track_extra_parameters", "IntervalStyle")
        .items()
        .forEach(name -> tracked.add(name.toLowerCase(Locale.ROOT)));
    Entry listed = main.take("ignore_startup_parameters", "");
    List<String> ignored =
        listed.items().stream()
            .filter(name -> !tracked.contains(name.toLowerCase(Locale.ROOT)))
            .toList();
    if (!ignored.isEmpty()) {
      top.put(Settings.IGNORE_STARTUP_PARAMETERS, String.join(", ", ignored), listed);
    }
    if (ignored.contains("options")) {
      top.put(Settings.KEEP_STARTUP_OPTIONS, String.join(", ", tracked), listed);
    }
    main.take("application_name_add_host")
        .filter(entry -> entry.number() != 0)
        .ifPresent(entry -> top.put(Settings.APPLICATION_NAME_ADD_HOST, "on", entry));
  }
}
