package dev.carpool.backend;

import dev.carpool.session.Parameters;
import dev.carpool.session.Session;

/** What past clients have left on a server connection. Belongs to its event loop. */
public final class ServerSessionState {
  private Parameters settings = Parameters.NONE;

  /** The id of the last client; zero for none, or for shared reads. */
  private long client;

  private boolean suspect;

  /** The client that last used a sequence here, or zero, and its count of such uses by then. */
  private long sequenceUser;

  private long sequenceUse;
  private boolean hadTemp;
  private boolean restoring;

  /** The settings that differ from the defaults. */
  public Parameters settings() {
    return settings;
  }

  public void settingsAre(Parameters present) {
    settings = present;
  }

  /** Whether nobody has used the connection since this client did. */
  public boolean lastServed(Session session) {
    return client == session.id();
  }

  /** Whether the connection still holds something of this client's that is worth coming back to. */
  public boolean belongsTo(Session session) {
    return lastServed(session) || (sequenceUser != 0 && !hasOtherSequenceValues(session));
  }

  /** The last client ran something unknown, so nobody else may come before a scrub. */
  public void noteUnknownCode() {
    suspect = true;
  }

  public void noteSequenceUse(Session session) {
    session.sequences.used();
    sequenceUser = session.id();
    sequenceUse = session.sequences.uses();
  }

  /** Whether some client may have had a temporary table here, which fixes temp_buffers for good. */
  public boolean hadTemp() {
    return hadTemp;
  }

  public void noteTemp() {
    hadTemp = true;
  }

  /** Whether a restore has been sent whose COMMIT is not yet confirmed. */
  public boolean isRestoring() {
    return restoring;
  }

  /** Records a scrub, or DISCARD ALL. */
  public void scrubbed() {
    settings = Parameters.NONE;
    client = 0;
    suspect = false;
    sequenceUser = 0;
  }

  boolean needsScrubFor(long next) {
    return suspect && client != next;
  }

  /** Whether currval or lastval would give this client anything but its own latest value. */
  boolean hasOtherSequenceValues(Session session) {
    return sequenceUser != 0
        && (sequenceUser != session.id() || sequenceUse != session.sequences.uses());
  }

  void sequencesDiscarded() {
    sequenceUser = 0;
  }

  void serves(long next) {
    client = next;
  }

  void restoring(boolean unconfirmed) {
    restoring = unconfirmed;
  }
}
