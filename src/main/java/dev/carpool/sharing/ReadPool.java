package dev.carpool.sharing;

import dev.carpool.catalog.Catalog;
import dev.carpool.connect.ServerConnector;
import dev.carpool.session.Interner;
import dev.carpool.session.Parameters;
import org.jspecify.annotations.Nullable;

/**
 * A pool as its read queues and their batches see it. Belongs to the pool's event loop.
 *
 * @param gate null on the primary
 * @param solo each read is a batch by itself
 */
record ReadPool(
    ServerConnector connector,
    Catalog catalog,
    Interner<Parameters> values,
    RepeatBudget repeats,
    NewShapes newShapes,
    @Nullable ReadGate gate,
    boolean solo) {}
