package dev.carpool.session;

import dev.carpool.memory.Holding;
import dev.carpool.memory.MemoryBudget;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Analyzer;
import dev.carpool.sql.Bytes;
import dev.carpool.sql.Effects;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * Turns the text in a message into an analysis or a statement, with no allocation for a text or
 * shape seen lately. One for each pool, on its event loop. Callers release the buffers.
 */
public final class StatementCache {
  private static final int MAX_KEPT_BYTES = 8192;
  private static final int SLOTS = 512;

  private final MemoryBudget budget;
  private final Analyzer analyzer;
  private final Interner<PreparedStatement> described = new Interner<>();
  private byte[] scratch = new byte[0];
  private @Nullable PreparedStatement @Nullable [] recent;
  private long recentBytes;

  public StatementCache(MemoryBudget budget) {
    this.budget = budget;
    analyzer = new Analyzer(bytes -> budget.charge(Holding.SHAPES, bytes));
  }

  public long cachedBytes() {
    return analyzer.cachedBytes() + recentBytes;
  }

  /** Keeps at most so many bytes of analyses, and no statement. */
  public void shrinkTo(int bytes) {
    analyzer.shrinkTo(bytes);
    for (int slot = 0; recent != null && slot < SLOTS; slot++) {
      count(recent[slot], -1);
    }
    recent = null;
  }

  /** Analyses the SQL in this range. */
  public Analysis analyze(ByteBuf in, int start, int end, ParseContext context) {
    return analyzer.analyze(copy(in, start, end), 0, end - start, context.dialect());
  }

  public Analysis analyze(byte[] sql, int start, int end, ParseContext context) {
    return analyzer.analyze(sql, start, end - start, context.dialect());
  }

  /** The statement in the part of a Parse that follows its name. */
  public PreparedStatement parse(ByteBuf in, int start, int end, ParseContext context) {
    int length = end - start;
    int sqlLength = sqlLength(in, start, end);
    byte[] body = copy(in, start, end);
    if (recent == null) {
      recent = new PreparedStatement[SLOTS];
    }
    int slot = Bytes.hash(length, body, 0, length) & (SLOTS - 1);
    PreparedStatement known = recent[slot];
    if (known != null
        && known.context() == context
        && Arrays.equals(known.sql(), 0, known.sql().length, body, 0, sqlLength)
        && Arrays.equals(known.types(), 0, known.types().length, body, sqlLength + 1, length)) {
      return known;
    }
    Analysis analysis = analyzer.analyze(body, 0, sqlLength, context.dialect());
    PreparedStatement statement = statement(in, start, end, analysis, context);
    if (length <= MAX_KEPT_BYTES) {
      count(known, -1);
      count(statement, 1);
      recent[slot] = statement;
    }
    return statement;
  }

  /** The same, uncached, for a text that has been analysed. */
  public static PreparedStatement statement(
      ByteBuf in, int start, int end, Analysis analysis, ParseContext context) {
    int types = start + sqlLength(in, start, end) + 1;
    boolean timely = (analysis.effects() & Effects.CLOCK_LITERAL) != 0;
    return new PreparedStatement(
        ByteBufUtil.getBytes(in, start, types - 1 - start),
        ByteBufUtil.getBytes(in, types, end - types),
        analysis,
        context,
        timely ? PreparedStatement.Kind.PRIVATE : PreparedStatement.Kind.COMMON);
  }

  private static int sqlLength(ByteBuf in, int start, int end) {
    int sqlEnd = Messages.stringEnd(in, start, end);
    if (end - sqlEnd - 1 < 2) {
      throw PgError.fatal(SqlState.PROTOCOL_VIOLATION, "invalid Parse message");
    }
    return sqlEnd - start;
  }

  /** The one instance of a described statement that all clients of the pool hold. */
  public PreparedStatement intern(PreparedStatement statement) {
    return statement.kind() == PreparedStatement.Kind.COMMON
        ? described.intern(statement)
        : statement;
  }

  private void count(@Nullable PreparedStatement statement, int change) {
    if (statement != null) {
      statement.hold(budget, false, change);
      recentBytes += (long) change * statement.weight();
    }
  }

  private byte[] copy(ByteBuf in, int start, int end) {
    int length = end - start;
    byte[] target = scratch;
    if (target.length < length) {
      target = new byte[length];
      if (length <= MAX_KEPT_BYTES) {
        scratch = target;
      }
    }
    in.getBytes(start, target, 0, length);
    return target;
  }
}
