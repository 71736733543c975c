package dev.carpool.admin.monitor;

import dev.carpool.admin.monitor.Advice.Verdict;
import java.util.List;

/**
 * Something that is wrong now.
 *
 * @param advice its reason is the remedy alone
 * @param detail the figures, which change from second to second
 * @param victims the pools that suffer
 * @param involved those and the pools that hold what they wait for
 */
public record Incident(
    Advice advice, String headline, String detail, List<Account> victims, List<Account> involved) {

  /** One that no setting bears on. */
  static Incident of(
      Verdict verdict,
      String subject,
      String headline,
      String detail,
      String remedy,
      List<Account> victims) {
    return new Incident(
        new Advice(subject, null, null, null, verdict, remedy), headline, detail, victims, victims);
  }

  /** Its row in SHOW ADVICE. */
  Advice inFull() {
    return new Advice(
        advice.subject(),
        advice.setting(),
        advice.current(),
        advice.advised(),
        advice.verdict(),
        headline + ". " + detail + " " + advice.reason());
  }
}
