package dev.carpool.sql;

import org.jspecify.annotations.Nullable;

/**
 * A client's change of a setting whose name or value matters beyond its {@link SettingUses}: a call
 * of set_config that is not all literals, or a change of role. Parameters count from zero.
 *
 * @param name in lower case; null if {@code nameParameter} gives it
 * @param value null unless it is spelled out, in ASCII or UTF-8
 * @param valueParameter -1 if the value is not a parameter
 * @param uses what the call does, as bits of {@link SettingUses}
 * @param valueStart with {@code valueEnd}, the offsets of a value that may be NULL; else -1
 */
public record SettingCall(
    @Nullable String name,
    int nameParameter,
    @Nullable String value,
    int valueParameter,
    int uses,
    int valueStart,
    int valueEnd) {}
