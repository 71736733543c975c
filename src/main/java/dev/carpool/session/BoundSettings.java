package dev.carpool.session;

import dev.carpool.protocol.Messages;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.SettingCall;
import dev.carpool.sql.SettingUses;
import dev.carpool.sql.Use;
import io.netty.buffer.ByteBuf;
import java.util.Locale;

/**
 * Completes a statement's calls of set_config from the parameters of a Bind. Has no state. Callers
 * release the buffers.
 */
public final class BoundSettings {
  private static final int MAX_NAME = 256;

  private BoundSettings() {}

  /**
   * The uses that the text alone does not show.
   *
   * @param at where the Bind's formats start
   * @param end where as much of it as has arrived ends
   */
  public static SettingUses of(Analysis analysis, ByteBuf in, int at, int end) {
    SettingUses uses = SettingUses.NONE;
    for (int i = 0; i < analysis.settingCalls().size(); i++) {
      SettingCall call = analysis.settingCalls().get(i);
      boolean resets = call.valueParameter() >= 0 && mayBeNull(call, in, at, end);
      if (resets || call.name() == null) {
        String name = nameOf(call, in, at, end);
        uses = uses == SettingUses.NONE ? new SettingUses() : uses;
        uses.add(
            name,
            call.uses()
                | (resets ? SettingUses.RESET | SettingUses.MAYBE : 0)
                | (mayBeNull(call, in, at, end) && !isEditable(call, name)
                    ? SettingUses.RESET_UNSEEN
                    : 0));
      }
    }
    return uses;
  }

  /** The setting that a call names, in lower case, or {@link SettingUses#ANY}. */
  public static String nameOf(SettingCall call, ByteBuf in, int at, int end) {
    String name =
        call.name() != null ? call.name() : Messages.parameter(in, at, end, call.nameParameter());
    return name != null && name.length() <= MAX_NAME && Use.isAscii(name)
        ? name.toLowerCase(Locale.ROOT)
        : SettingUses.ANY;
  }

  public static boolean mayBeNull(SettingCall call, ByteBuf in, int at, int end) {
    if (call.valueParameter() < 0) {
      return call.valueStart() >= 0;
    }
    int value = Messages.findParameter(in, at, end, call.valueParameter());
    return value < 0 || in.getInt(value) < 0;
  }

  /** Whether a startup value can be written into a call that names this setting. */
  public static boolean isEditable(SettingCall call, String name) {
    return call.valueStart() >= 0
        && !name.equals(SettingUses.ANY)
        && !name.equals("session_authorization");
  }

  /** The uses that its calls may have with arguments that are not read, as those of EXECUTE. */
  public static SettingUses unread(Analysis analysis) {
    SettingUses uses = new SettingUses();
    for (SettingCall call : analysis.settingCalls()) {
      uses.add(
          call.name() == null ? SettingUses.ANY : call.name(),
          (call.uses() & ~SettingUses.FIRST)
              | SettingUses.MAYBE
              | (call.valueParameter() < 0 && call.valueStart() < 0
                  ? 0
                  : SettingUses.RESET_UNSEEN));
    }
    return uses.orNone();
  }
}
