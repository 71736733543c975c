package dev.carpool.catalog;

import java.util.List;

/**
 * What a text may do, itself and through all that it names.
 *
 * @param effects bits of {@link dev.carpool.sql.Effects}
 * @param settings the settings that it may leave changed, in lower case
 * @param sequences the OIDs of the sequences that it may advance
 */
public record Reach(int effects, List<String> settings, List<Long> sequences) {}
