package dev.carpool.backend;

import dev.carpool.memory.Holding;
import dev.carpool.memory.MemoryBudget;
import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.Reply;
import dev.carpool.session.NameTable;
import dev.carpool.session.PreparedStatement;
import dev.carpool.session.StatementNames;
import dev.carpool.sql.Effects;
import dev.carpool.stats.Counter;
import dev.carpool.stats.Stats;
import io.netty.buffer.ByteBuf;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.regex.Matcher;
import org.jspecify.annotations.Nullable;

/**
 * The prepared statements on one server connection. Entries are made when a Parse is sent and
 * undone if it does not complete; a name is never used twice. Belongs to the connection's loop.
 */
public final class ServerStatements {
  private static final Counter EVICTIONS =
      Counter.of("evictions", "Statements closed to keep within max_prepared_statements.");

  private static final String PREFIX =
      "carpool_" + Integer.toHexString(ThreadLocalRandom.current().nextInt()) + "_";
  private static final byte[] UNNAMED = new byte[0];
  private static final long MAX_BYTES = 64 << 20;
  private static final int ENTRY_BYTES = 110;
  private static final int MAX_UNCHECKED = 64;

  /** Describing this fails, and closing it does nothing. */
  public static final byte[] NO_SUCH_NAME = Messages.bytes(PREFIX);

  /** Whether a name in pg_prepared_statements is one of Carpool's. */
  public static boolean isPrivate(String name) {
    return name.startsWith(PREFIX);
  }

  /** A server's message with the client's name for a statement in place of the private one. */
  public static String rename(String message, String name) {
    return message.replaceAll(PREFIX + "[0-9a-z]+", Matcher.quoteReplacement(name));
  }

  /** A client's statement under a private name. */
  public static final class Prepared {
    private final byte[] name;
    private final long parsedAt = System.nanoTime();
    private PreparedStatement statement;
    private boolean spoiled;

    private Prepared(byte[] name, PreparedStatement statement) {
      this.name = name;
      this.statement = statement;
    }

    public byte[] name() {
      return name;
    }

    /** Whether it turned out not to be the statement that it was prepared for. */
    public boolean isSpoiled() {
      return spoiled;
    }
  }

  /** Statements that stand under the names that a client gave them, as SQL commands need. */
  public final NameTable exposed;

  private final ServerConnection server;
  private final MemoryBudget budget;
  private final Map<PreparedStatement, Prepared> prepared = new LinkedHashMap<>(4, 0.75f, true);
  private final Map<String, byte[]> own = new HashMap<>();

  /** Dropped statements, to close with the next Parse of a client's. */
  private final List<byte[]> garbage = new ArrayList<>();

  /** Statements whose Close the server skipped after an error. */
  private final List<byte[]> unclosed = new ArrayList<>(0);

  /** What has been parsed since the connection was lent. */
  private final List<Prepared> unchecked = new ArrayList<>(0);

  private long bytes;
  private long names;

  ServerStatements(ServerConnection server, MemoryBudget budget) {
    this.server = server;
    this.budget = budget;
    exposed = new NameTable(new StatementNames(budget, false));
  }

  /** Roughly what its statements would retain if no client had them. */
  public long bytes() {
    return bytes + exposed.bytes();
  }

  /**
   * Drops the half that was used least lately. Names that a client gave go only with the backend.
   */
  public void shrink() {
    for (long keep = bytes / 2; bytes > keep; ) {
      discard(prepared.values().iterator().next());
    }
    if (exposed.bytes() > MAX_BYTES / 64) {
      server.retire();
    }
  }

  /** Lets go of everything, for good. */
  void closed() {
    checked(Long.MAX_VALUE);
    wiped();
    exposed.close();
  }

  /** The number of clients' statements that are prepared here. */
  public int size() {
    return prepared.size();
  }

  public @Nullable Prepared find(PreparedStatement statement) {
    Prepared entry = prepared.get(statement);
    return entry != null && statement.acceptsParseFrom(entry.parsedAt) ? entry : null;
  }

  /** Makes room for a client's statement, and sends its Parse under a new private name. */
  public Prepared prepare(PreparedStatement statement, int limit, Reply reply, Stats stats) {
    while (!prepared.isEmpty() && (prepared.size() >= limit || bytes > MAX_BYTES)) {
      stats.count(EVICTIONS);
      discard(prepared.values().iterator().next());
    }
    collectGarbage();
    Prepared entry = new Prepared(newName(), statement);
    if ((statement.analysis().effects() & Effects.CLOCK_LITERAL) != 0
        || unchecked.size() >= MAX_UNCHECKED) {
      // Its client must not go back to the meaning that another connection has kept.
      statement.needsParseSince(entry.parsedAt);
    } else {
      unchecked.add(entry);
    }
    add(entry);
    parse(entry.name, statement.sql(), statement.types(), reply, () -> remove(entry));
    return entry;
  }

  /**
   * A name in what has just been parsed may mean a newer object than on other connections. So what
   * those parsed before the last change that this backend has heard of no longer serves.
   */
  void checked(long changedAt) {
    for (int i = 0; i < unchecked.size(); i++) {
      Prepared entry = unchecked.get(i);
      entry.statement.needsParseSince(Math.min(entry.parsedAt, changedAt));
    }
    unchecked.clear();
  }

  /** Files an entry under the statement that it turned out to be, in place of any older one. */
  public void resolve(Prepared entry, PreparedStatement described) {
    if (remove(entry)) {
      entry.statement = described;
      add(entry);
    }
  }

  /** Drops an entry whose result columns are not those that were expected. */
  public void spoil(Prepared entry) {
    entry.spoiled = true;
    discard(entry);
  }

  /** Closes every private statement. */
  public void closePrivate() {
    List.copyOf(prepared.values()).forEach(this::discard);
    garbage.addAll(own.values());
    own.clear();
    collectGarbage();
  }

  /** Records DISCARD PLANS, after which a statement is read under the settings of its next run. */
  public void plansDiscarded() {
    List.copyOf(prepared.values()).stream()
        .filter(entry -> entry.statement.kind() == PreparedStatement.Kind.PRIVATE)
        .forEach(this::discard);
  }

  /** Closes the exposed statements that are not what these names now stand for. */
  public void keepExposedOnly(NameTable wanted) {
    if (!exposed.isEmpty()) {
      for (String name : List.copyOf(exposed.asMap().keySet())) {
        if (exposed.get(name) != wanted.get(name)) {
          exposed.set(name, null);
          server.target(ClientMessage.CLOSE, Messages.bytes(name), Reply.SWALLOW, null);
        }
      }
    }
  }

  /** Forgets the private statements that the server no longer lists. */
  public void keepOnly(Set<String> present) {
    for (Prepared entry : List.copyOf(prepared.values())) {
      if (!present.contains(Messages.wire(entry.name))) {
        remove(entry);
      }
    }
    own.values().removeIf(name -> !present.contains(Messages.wire(name)));
  }

  /** Records that the server has deallocated everything. */
  public void wiped() {
    List.copyOf(prepared.values()).forEach(this::remove);
    own.clear();
    garbage.clear();
    unclosed.clear();
    exposed.clear();
  }

  /**
   * Runs one of Carpool's constant statements in the unnamed portal. The reply gets the subject
   * only with the Execute.
   */
  public void runKept(
      String sql, boolean binary, Reply reply, @Nullable Object subject, String... values) {
    run(UNNAMED, kept(sql, reply), binary, reply, subject, values);
  }

  /** Like {@link #runKept}, in a portal of its own. */
  void runAside(String sql, Reply reply, Object subject) {
    byte[] name = kept(sql, reply);
    run(name, name, false, reply, subject);
    closePortal(name);
  }

  /** Runs a statement without disturbing the unnamed statement or portal. */
  public void runOnce(String sql, Reply reply) {
    runOnce(sql, reply, null);
  }

  /** The same, with a subject for the Execute. */
  void runOnce(String sql, Reply reply, @Nullable Object subject) {
    closeAll(unclosed);
    byte[] name = newName();
    AtomicBoolean exists = new AtomicBoolean(true);
    parse(name, Messages.bytes(sql), Messages.noTypes(), reply, () -> exists.set(false));
    run(name, name, false, reply, subject);
    closePortal(name);
    Runnable closeLater =
        () -> {
          if (exists.get()) {
            unclosed.add(name);
          }
        };
    server.target(ClientMessage.CLOSE, name, Reply.SWALLOW.orElse(closeLater), null);
  }

  public void closePortal(byte[] name) {
    Messages.target(server.out.buffer(), ClientMessage.CLOSE, 'P', name);
    server.replies.expect(ClientMessage.CLOSE, Reply.SWALLOW, null);
  }

  private byte[] kept(String sql, Reply reply) {
    if (server.state.takeSkewedPlans()) {
      own.values().forEach(this::close);
      own.clear();
    }
    byte[] name = own.get(sql);
    if (name == null) {
      name = newName();
      own.put(sql, name);
      parse(name, Messages.bytes(sql), Messages.noTypes(), reply, () -> own.remove(sql));
    }
    return name;
  }

  private void run(
      byte[] portal,
      byte[] name,
      boolean binary,
      Reply reply,
      @Nullable Object subject,
      String... values) {
    ByteBuf out = server.out.buffer();
    Messages.bind(out, portal, name, binary, values);
    Messages.execute(out, portal);
    server.replies.expect(ClientMessage.BIND, reply, null);
    server.replies.expect(ClientMessage.EXECUTE, reply, subject);
  }

  private void parse(byte[] name, byte[] sql, byte[] types, Reply reply, Runnable undo) {
    Messages.parse(server.out.buffer(), name, sql, types);
    server.replies.expect(ClientMessage.PARSE, reply.orElse(undo), null);
  }

  private void close(byte[] name) {
    server.target(ClientMessage.CLOSE, name, Reply.SWALLOW.orElse(() -> unclosed.add(name)), null);
  }

  private void collectGarbage() {
    closeAll(unclosed);
    closeAll(garbage);
  }

  private void closeAll(List<byte[]> due) {
    List<byte[]> taken = List.copyOf(due);
    due.clear();
    taken.forEach(this::close);
  }

  private void add(Prepared entry) {
    Prepared older = prepared.get(entry.statement);
    if (older != null) {
      discard(older);
    }
    if (server.isOpen()) {
      prepared.put(entry.statement, entry);
      count(entry, 1);
    }
  }

  private boolean remove(Prepared entry) {
    boolean present = prepared.remove(entry.statement, entry);
    if (present) {
      count(entry, -1);
    }
    return present;
  }

  private void count(Prepared entry, int change) {
    bytes += (long) change * entry.statement.weight();
    entry.statement.hold(budget, false, change);
    budget.charge(Holding.SPARE_STATEMENTS, (long) change * ENTRY_BYTES);
  }

  private void discard(Prepared entry) {
    if (remove(entry)) {
      garbage.add(entry.name);
    }
  }

  private byte[] newName() {
    return Messages.bytes(PREFIX + Long.toString(names++, Character.MAX_RADIX));
  }
}
