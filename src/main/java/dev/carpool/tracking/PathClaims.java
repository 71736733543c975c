package dev.carpool.tracking;

import dev.carpool.backend.ServerConnection;
import dev.carpool.catalog.PathVerdicts;
import dev.carpool.catalog.Reach;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.OwnReply;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import io.netty.buffer.ByteBuf;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The statements of one transaction that may leave state by what their names mean in any schema,
 * and leave none by what they mean to this client. That counts once the backend has confirmed the
 * schemas, behind the transaction. Belongs to the client's event loop.
 */
final class PathClaims implements OwnReply {
  private static final int MAX_CLAIMS = 16;

  /**
   * The backend's scans for schemas, memberships, roles and databases. A path can have changed
   * during the transaction only if it has read one of those anew. The check for DDL tells whether
   * such counts go back far enough.
   */
  private static final String SCANS =
      "SELECT ARRAY[#(2684), #(2695), #(2677), #(2672)]"
          .replace("#", "pg_catalog.pg_stat_get_xact_numscans");

  private static final class Claim {
    final Analysis text;
    final Reach anywhere;
    final Reach here;
    PathVerdicts.@Nullable Check check;

    Claim(Analysis text, Reach anywhere, Reach here) {
      this.text = text;
      this.anywhere = anywhere;
      this.here = here;
    }
  }

  private final PathVerdicts paths;
  private final Session session;
  private final List<Claim> claims = new ArrayList<>(0);

  private boolean steady;

  PathClaims(PathVerdicts paths, Session session) {
    this.paths = paths;
    this.session = session;
  }

  /** Whether code with this reach needs no probe, and no record of the types that it compiles. */
  static boolean leavesNothing(Reach reach) {
    return (reach.effects() & ~TransactionEffects.STATELESS) == 0
        && reach.layout() == 0
        && PathVerdicts.keepsPath(reach.effects(), reach.settings());
  }

  boolean isEmpty() {
    return claims.isEmpty();
  }

  /** Records a statement that is being sent, with its reach under all search paths. */
  void note(Analysis text, Reach anywhere) {
    if ((anywhere.effects() & ~TransactionEffects.STATELESS) == 0
        || claims.size() == MAX_CLAIMS
        || claimed(text) != null) {
      return;
    }
    Reach here = paths.narrowed(text, session.settings());
    if (here != null && leavesNothing(here)) {
      claims.add(new Claim(text, anywhere, here));
    }
  }

  /** A statement is being sent that only later checks cover. */
  void expire() {
    steady = false;
    for (int i = 0; i < claims.size(); i++) {
      claims.get(i).check = null;
    }
  }

  /** The reach that is claimed for a text, if one is. */
  @Nullable Reach claimed(Analysis text) {
    for (int i = 0; i < claims.size(); i++) {
      if (claims.get(i).text == text) {
        return claims.get(i).here;
      }
    }
    return null;
  }

  /** The reach that is claimed in place of this one, or else this one. */
  Reach insteadOf(Reach anywhere) {
    return claims.stream()
        .filter(claim -> claim.anywhere == anywhere)
        .map(claim -> claim.here)
        .findAny()
        .orElse(anywhere);
  }

  /** Adds the checks to the batch that follows the transaction. */
  void follow(ServerConnection server) {
    for (int i = 0; i < claims.size(); i++) {
      Claim claim = claims.get(i);
      claim.check = paths.check(claim.text, session.settings(), server);
    }
    if (!claims.isEmpty()) {
      steady = false;
      server.statements.runKept(SCANS, false, this, null);
    }
  }

  @Override
  public void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
    if (type == ServerMessage.DATA_ROW) {
      steady = "{0,0,0,0}".equals(Messages.readRow(in, start + Messages.HEADER)[0]);
    }
  }

  /** Whether all are confirmed. A verdict that is refuted is dropped, to be learned again. */
  boolean hold() {
    boolean all = steady;
    for (Claim claim : claims) {
      all &= claim.check != null && claim.check.confirms(claim.here);
    }
    return all;
  }

  void clear() {
    claims.clear();
  }
}
