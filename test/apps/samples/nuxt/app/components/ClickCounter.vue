<script>
export default { props: ['name'], data: () => ({ count: 0 }) };
</script>

<template>
  <ClientOnly>
    <button type="button" @click="count++">{{ name }}: {{ count }}</button>
  </ClientOnly>
</template>
