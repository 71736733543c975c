package dev.carpool.session;

import dev.carpool.protocol.Messages;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.SettingCall;
import dev.carpool.sql.SettingUses;
import dev.carpool.sql.Use;
import io.netty.buffer.ByteBuf;
import java.util.Locale;

/** Completes a statement's calls of set_config from the parameters of a Bind. Has no state. */
public final class BoundSettings {
  private static final int MAX_NAME = 256;

  private BoundSettings() {}

  /**
   * The uses that the text alone does not show. The caller releases the buffer.
   *
   * @param at where the Bind's formats start
   * @param end where as much of it as has arrived ends
   */
  public static SettingUses of(Analysis analysis, ByteBuf in, int at, int end) {
    SettingUses uses = SettingUses.NONE;
    for (int i = 0; i < analysis.settingCalls().size(); i++) {
      SettingCall call = analysis.settingCalls().get(i);
      int value = Messages.findParameter(in, at, end, call.valueParameter());
      boolean resets = call.valueParameter() >= 0 && (value < 0 || in.getInt(value) < 0);
      if (resets || call.name() == null) {
        String name =
            call.name() != null
                ? call.name()
                : Messages.parameter(in, at, end, call.nameParameter());
        boolean readable = name != null && name.length() <= MAX_NAME && Use.isAscii(name);
        uses = uses == SettingUses.NONE ? new SettingUses() : uses;
        uses.add(
            name != null && readable ? name.toLowerCase(Locale.ROOT) : SettingUses.ANY,
            call.uses() | (resets ? SettingUses.RESET_UNSEEN | SettingUses.MAYBE : 0));
      }
    }
    return uses;
  }

  /** The uses that its calls may have with arguments that are not read, as those of EXECUTE. */
  public static SettingUses unread(Analysis analysis) {
    SettingUses uses = new SettingUses();
    for (SettingCall call : analysis.settingCalls()) {
      uses.add(
          call.name() == null ? SettingUses.ANY : call.name().toLowerCase(Locale.ROOT),
          (call.uses() & ~SettingUses.FIRST)
              | SettingUses.MAYBE
              | (call.valueParameter() < 0 ? 0 : SettingUses.RESET_UNSEEN));
    }
    return uses.orNone();
  }
}
