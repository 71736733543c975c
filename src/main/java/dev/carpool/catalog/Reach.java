package dev.carpool.catalog;

import dev.carpool.session.Parameters;
import dev.carpool.session.SessionDefaults;
import dev.carpool.sql.SettingUses;
import java.util.List;

/**
 * What a text may do, itself and through all that it names.
 *
 * @param effects bits of {@link dev.carpool.sql.Effects}
 * @param settings the settings that it may change, and the custom ones that its SQL reads. What an
 *     extension's C code reads, such as pg_trgm.similarity_threshold or hnsw.ef_search, is not
 *     listed
 * @param sequences the OIDs of the sequences that it may advance
 * @param layout a hash of the users' types and tables that its routines declare variables by, or 0
 */
public record Reach(int effects, SettingUses settings, List<Long> sequences, long layout) {
  /** Whether each custom setting that it reads exists under these settings. */
  public boolean readsOnlyDefined(Parameters own, SessionDefaults defaults) {
    return !settings.has(SettingUses.READ)
        || settings.allMatch(
            SettingUses.READ, name -> own.get(name) != null || defaults.value(name) != null);
  }
}
