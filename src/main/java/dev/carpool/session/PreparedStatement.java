package dev.carpool.session;

import dev.carpool.memory.Holding;
import dev.carpool.memory.MemoryBudget;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.StatementKind;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * All that is needed to prepare a client's statement again, with the same meaning, on another
 * server connection. Equal statements may share one server-side statement. Belongs to its pool's
 * event loop.
 */
public final class PreparedStatement {

  private final byte[] sql;
  private final byte[] types;
  private final Analysis analysis;
  private final ParseContext context;
  private final byte @Nullable [] columns;
  private final Kind kind;
  private int hash;
  private int clients;
  private int caches;
  private long parsedSince = Long.MIN_VALUE;

  /** How a statement relates to others with the same text. */
  public enum Kind {
    /** Equal statements are interchangeable. */
    COMMON,
    /** Its meaning depends on when or how it was parsed, so it equals no other. */
    PRIVATE,
    /** Made by PREPARE: the text is that whole command, and the analysis is of its body. */
    SQL
  }

  public PreparedStatement(
      byte[] sql, byte[] types, Analysis analysis, ParseContext context, Kind kind) {
    this(sql, types, analysis, context, null, kind);
  }

  private PreparedStatement(
      byte[] sql,
      byte[] types,
      Analysis analysis,
      ParseContext context,
      byte @Nullable [] columns,
      Kind kind) {
    this.sql = sql;
    this.types = types;
    this.analysis = analysis;
    this.context = context;
    this.columns = columns;
    this.kind = kind;
  }

  /** This statement with the parameter types and result columns that PostgreSQL resolved. */
  PreparedStatement described(byte[] resolvedTypes, byte[] resultColumns) {
    return new PreparedStatement(sql, resolvedTypes, analysis, context, resultColumns, kind);
  }

  /** Another instance. Until it is described, a statement equals only itself. */
  public PreparedStatement copy() {
    return new PreparedStatement(sql, types, analysis, context, columns, kind);
  }

  /** A copy that shares its server-side statement with no other. */
  public PreparedStatement madePrivate(ParseContext parsedUnder) {
    Kind next = kind == Kind.COMMON ? Kind.PRIVATE : kind;
    return new PreparedStatement(sql, types, analysis, parsedUnder, columns, next);
  }

  /** A statement with the same parameters and columns, and another text. */
  public PreparedStatement rewritten(byte[] text) {
    return new PreparedStatement(text, types, analysis, context, columns, Kind.PRIVATE);
  }

  /**
   * Rules out server-side statements from before this time. A new table can hide another without
   * invalidating them, and a client that prepares afterwards must get the new one.
   */
  public void needsParseSince(long nanos) {
    parsedSince = Math.max(parsedSince, nanos);
  }

  public boolean acceptsParseFrom(long nanos) {
    return nanos >= parsedSince;
  }

  /** Roughly how many bytes this retains. */
  public int weight() {
    return 200
        + sql.length
        + types.length
        + (columns == null ? 0 : columns.length)
        + analysis.weight();
  }

  /** Counts one more holder, or one fewer. The statement is charged for once, while it has any. */
  public void hold(MemoryBudget budget, boolean byClient, int change) {
    Holding before = holding();
    clients += byClient ? change : 0;
    caches += byClient ? 0 : change;
    Holding after = holding();
    if (before != after && before != null) {
      budget.charge(before, -weight());
    }
    if (before != after && after != null) {
      budget.charge(after, weight());
    }
  }

  private @Nullable Holding holding() {
    return clients > 0 ? Holding.STATEMENTS : caches > 0 ? Holding.SPARE_STATEMENTS : null;
  }

  public byte[] sql() {
    return sql;
  }

  /** The parameter types in wire form, with their count. */
  public byte[] types() {
    return types;
  }

  public Analysis analysis() {
    return analysis;
  }

  public ParseContext context() {
    return context;
  }

  public Kind kind() {
    return kind;
  }

  public boolean isDescribed() {
    return columns != null;
  }

  public boolean isKnownToReturnNoRows() {
    return columns != null && columns.length == 0;
  }

  /**
   * Whether the client may rely on result columns, which a new Parse must then reproduce. Those of
   * a utility statement are decided afresh each time that it runs.
   */
  public boolean hasColumns() {
    return columns != null && columns.length > 0 && isPlanned();
  }

  boolean hasColumns(byte[] resultColumns) {
    return Arrays.equals(columns, resultColumns);
  }

  /** Whether parsing it under {@code current} could give it another meaning than it has. */
  public boolean readsDifferentlyUnder(ParseContext current) {
    return current != context && !current.literals().equals(context.literals()) && isPlanned();
  }

  /** Whether PostgreSQL analyses it at Parse; it does utility statements only when they run. */
  public boolean isPlanned() {
    return analysis.kind() == StatementKind.PLANNABLE;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return this == other
        || (other instanceof PreparedStatement that
            && isCommon()
            && that.isCommon()
            && Arrays.equals(sql, that.sql)
            && Arrays.equals(types, that.types)
            && Arrays.equals(columns, that.columns)
            && context.equals(that.context));
  }

  @Override
  public int hashCode() {
    if (hash == 0) {
      hash =
          isCommon()
              ? 31 * Arrays.hashCode(sql) + context.hashCode()
              : System.identityHashCode(this);
    }
    return hash;
  }

  private boolean isCommon() {
    return kind == Kind.COMMON && columns != null;
  }
}
