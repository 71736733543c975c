package dev.carpool.sql;

import org.jspecify.annotations.Nullable;

/**
 * A client's call of set_config whose name or value is a parameter. Parameters count from zero.
 *
 * @param name null if {@code nameParameter} gives it
 * @param valueParameter -1 if the value is not a parameter
 * @param uses what the call does, as bits of {@link SettingUses}
 */
public record SettingCall(@Nullable String name, int nameParameter, int valueParameter, int uses) {}
