/** Proofs of identity: SCRAM, MD5, HBA rules, tokens and where secrets come from. */
@NullMarked
package dev.carpool.auth;

import org.jspecify.annotations.NullMarked;
